"""Padded sequences of tokens, and what they should score, worked out one token at a time in float64."""

import numpy as np
from scipy import special
from summaries import tokens

COUNT, LENGTH, CLASSES = 6, 9, 40
Y, A, B = tokens((COUNT, LENGTH), CLASSES)
BYTES = Y % 5 + 1
DOCUMENT = np.arange(COUNT)[:, None]
# Padded on the left, on the right, on both sides, and not at all.
MASK = np.array([[int(first <= at < stop) for at in range(LENGTH)] for first, stop in
                 [(3, 9), (0, 5), (2, 7), (0, 9), (8, 9), (1, 9)]])  # fmt: skip
COUNTED = np.array([[row[at] and row[at + 1] for at in range(LENGTH - 1)] for row in MASK], bool)


def spoilt(values, filler):
    """With something at the padding that no check would pass."""
    padding = (MASK == 0).reshape(MASK.shape + (1,) * (values.ndim - 2))
    return np.where(padding, filler, values)


def logliks(logits):
    """Of each token but the first."""
    return np.take_along_axis(special.log_softmax(logits[:, :-1], -1), Y[:, 1:, None], -1)[..., 0]


def ragged(values):
    """A list for each document, of the tokens that count."""
    return [row[-COUNTED.shape[1] :][kept].tolist() for row, kept in zip(values, COUNTED, strict=True)]


def bound(a, b, k):
    """Each sample's KL with all but a's k likeliest classes as one, and a's probability of those."""
    p, q, order = special.softmax(a, -1), special.softmax(b, -1), np.argsort(-a, -1)
    p, q = (np.add.reduceat(np.take_along_axis(each, order, -1), np.arange(k + 1), -1) for each in (p, q))
    return special.rel_entr(p, q).sum(-1), p[..., -1]
