"""What is timed: the description of a workload, and the standard lists of them."""

from dataclasses import dataclass
from importlib.util import find_spec

LABELLED_MEASURES = ("log_loss", "perplexity", "binary_log_loss")
HALF_DTYPES = ("float16", "bfloat16")


@dataclass(frozen=True)
class Workload:
    """A call and the nature of its data, at no particular size."""

    measure: str
    kind: str = "probs"
    dtype: str = "float64"
    classes: int | None = None  # None is binary: one value a sample
    label_dtype: str = "int64"
    reduction: str = "mean"
    layout: str = "C"  # or "Fortran" or "sliced"
    weights: bool = False
    ignore_index: bool = False
    zeros: bool = False  # zero probabilities, or masked logits
    nearly_equal: bool = False

    @property
    def labelled(self) -> bool:
        return self.measure in LABELLED_MEASURES

    @property
    def available(self) -> bool:
        return self.dtype != "bfloat16" or find_spec("ml_dtypes") is not None

    def __str__(self) -> str:
        words = [self.measure, self.kind, self.dtype, f"K={self.classes}" if self.classes else "binary"]
        extras = {
            f"y={self.label_dtype}": self.labelled,
            "per-sample": self.reduction == "none",
            self.layout: self.layout != "C",
            "weights": self.weights,
            "ignore_index": self.ignore_index,
            "zeros": self.zeros,
            "nearly-equal": self.nearly_equal,
        }
        return " ".join(words + [word for word, applies in extras.items() if applies])


VOCABULARY = 50_257  # GPT-2's

LARGE = (
    Workload("log_loss", "probs", "float64", label_dtype="int8"),
    Workload("log_loss", "probs", "float32", label_dtype="int8"),
    Workload("log_loss", "probs", "float64", label_dtype="float64"),
    Workload("log_loss", "probs", "float64", label_dtype="int8", reduction="none"),
    Workload("log_loss", "logits", "float32", label_dtype="int8"),
    Workload("log_loss", "probs", "float64", 10),
    Workload("log_loss", "logits", "float32", 10),
    Workload("log_loss", "logits", "float64", 1000),
    Workload("log_loss", "logits", "float32", VOCABULARY),
    Workload("log_loss", "logits", "bfloat16", VOCABULARY),
    Workload("kl_divergence", "probs", "float64", 10, reduction="none"),
    Workload("kl_divergence", "probs", "float32", 10, reduction="none"),
    Workload("kl_divergence", "probs", "float64", 1000, reduction="none"),
    Workload("kl_divergence", "probs", "float32", 1000, reduction="none"),
    Workload("kl_divergence", "logits", "float32", 10, reduction="none"),
    Workload("kl_divergence", "logits", "float32", VOCABULARY, reduction="none"),
    Workload("kl_divergence", "logits", "bfloat16", VOCABULARY, reduction="none"),
)

SMALL = (
    Workload("log_loss", "probs", "float64"),
    Workload("log_loss", "logits", "float32", 10),
    Workload("kl_divergence", "probs", "float64", 10, reduction="none"),
)
SMALL_SIZES = (100, 3_000)

OTHER_MEASURES = (
    Workload("perplexity", "logits", "float32", 100),
    Workload("entropy", "probs", "float64", 100),
    Workload("cross_entropy", "probs", "float64", 100),
    Workload("js_divergence", "probs", "float64", 100),
    Workload("binary_log_loss", "logits", "float32", label_dtype="float32"),
    Workload("binary_kl_divergence", "probs", "float64"),
)
