"""Distils a classifier of handwritten digits into a smaller one, with PyTorch's losses and then with logscore's.

Both students start from the same weights and see the same batches. Needs PyTorch and scikit-learn.
"""

import copy
import statistics
import time
from collections.abc import Callable

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional

import logscore.torch as lst

TRAINING, BATCH, STEPS = 1400, 256, 400
TEMPERATURE, TEACHERS_SHARE = 3.0, 0.7


def pytorch_loss(student: Tensor, teacher: Tensor, labels: Tensor) -> Tensor:
    log_q, log_p = (student / TEMPERATURE).log_softmax(-1), (teacher / TEMPERATURE).log_softmax(-1)
    soft = functional.kl_div(log_q, log_p, reduction="batchmean", log_target=True)
    hard = functional.cross_entropy(student, labels)
    return TEACHERS_SHARE * TEMPERATURE**2 * soft + (1 - TEACHERS_SHARE) * hard


def logscore_loss(student: Tensor, teacher: Tensor, labels: Tensor) -> Tensor:
    soft = lst.kl_divergence(teacher, student, temperature=TEMPERATURE)
    hard = lst.cross_entropy(student, labels)
    return TEACHERS_SHARE * TEMPERATURE**2 * soft + (1 - TEACHERS_SHARE) * hard


def classifier(hidden: int) -> nn.Module:
    return nn.Sequential(nn.Linear(64, hidden), nn.Tanh(), nn.Linear(hidden, 10))


def train(model: nn.Module, loss: Callable[..., Tensor], images: Tensor, *targets: Tensor) -> float:
    """Returns the median seconds of a whole step: the batch, both passes and the update."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    batches = torch.randint(TRAINING, (STEPS, BATCH), generator=torch.Generator().manual_seed(0))
    seconds = []
    for batch in batches:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss(model(images[batch]), *(target[batch] for target in targets)).backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images, labels = torch.tensor(digits.data / 16).float()[order], torch.tensor(digits.target)[order]

    def accuracy(model: nn.Module) -> float:
        return (model(images[TRAINING:]).argmax(-1) == labels[TRAINING:]).float().mean().item()

    teacher, untrained = classifier(128), classifier(16)
    train(teacher, lst.cross_entropy, images, labels)
    teachers_logits = teacher(images).detach()
    print(f"Teacher: {accuracy(teacher):.1%} of held-out digits right")

    weights = []
    for name, loss in (("PyTorch", pytorch_loss), ("logscore", logscore_loss)):
        student = copy.deepcopy(untrained)
        seconds = train(student, loss, images, teachers_logits, labels)
        weights.append(nn.utils.parameters_to_vector(student.parameters()))
        print(f"Student with {name}'s losses: {accuracy(student):.1%} right, {seconds * 1e6:.0f} us a step")
    print(f"The students' weights differ by at most {(weights[0] - weights[1]).abs().max():.1e}")


if __name__ == "__main__":
    main()
