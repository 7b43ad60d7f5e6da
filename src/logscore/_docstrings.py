"""The parameters that the public functions share, described once for `help()`."""

from collections.abc import Callable
from typing import Any

# For each name, its type on the first line and then its meaning.
SHARED = {
    "kind": """{"probs", "logits", "counts", "loglik"}, default "probs"
        What the predictions hold. Logits include log-probabilities, and are log-odds if binary. Counts are rows of
        non-negative weights. Where there are a p and a q, a pair gives each its own. For a log loss, "loglik"
        means that each element is the log-probability of what happened, and y is None.""",
    "reduction": """{"mean", "sum", "none"}, default "mean"
        "none" gives one value for each sample.""",
    "sample_weight": """array_like, optional
        Finite, non-negative weights that broadcast to the samples. One of 0 leaves its sample out, unchecked.""",
    "base": """float, optional
        Of the logarithm: 2 gives bits. The default gives nats.""",
    "axis": """int, default -1
        The class axis. The other axes are samples.""",
    "labels": """sequence, optional
        Each class's label, or [negative, positive] if binary. A frame's columns are matched with them by name if
        they spell them all; otherwise they are in the order of the predictions.""",
    "ignore_index": """label, optional
        Samples with this label are left out.""",
    "eps": """float, optional
        Raises each predicted probability to at least this. By default nothing is clipped, and 0 costs inf.""",
    "temperature": """float, optional
        Divides every side's logits. The result is not multiplied by its square.""",
    "classes": """int, optional
        Read only the first so many classes of each side, for vocabularies that differ by padding.""",
    "wrt": """{"q", "p"}, default "q"
        The side to differentiate by, which must hold logits.""",
    "check": """bool, default True
        False trusts the values, and takes rows of probabilities to sum to exactly 1.""",
    "out": """ndarray, optional
        A float32 or float64 array for reduction="none" to fill.""",
    "threads": """int, optional
        By default, as many as the CPUs, the container's quota and OMP_NUM_THREADS allow. It changes no result.""",
    "worst": """int, default 10
        How many of the worst samples to list.""",
    "by": """array_like, dict of them, column name or list of names, optional
        Each sample's group. Nulls form the group None. Several columns give tuples as keys, and the result's `by`
        gives their margins.""",
    "cluster": """array_like or column name, optional
        Samples with the same key, such as one user's, count as one independent unit in the standard errors. A key
        means the same cluster in every batch and file.""",
    "multilabel": """bool, default False
        The labels and predictions have a column for each label. Each is scored as binary, and is a group.""",
    "names": """pair of str, optional
        For a comparison: what to call a and b. By default, the names of their columns or files.""",
    "ids": """array_like or column name, optional
        Each sample's name in the list of the worst.""",
    "start": """int, optional
        The index of the batch's first sample; by default, the number of samples seen so far.""",
    "data": """path, list of paths or data frame, optional
        Files, folders or globs (Parquet, Arrow, CSV, .npy, .safetensors), or a pandas, Polars, Arrow or Dask frame.
        The labels, predictions, weights and keys are then the names of its columns.""",
    "truth": """path, list of paths or data frame, optional
        A second source, which holds the labels.""",
    "on": """column name, optional
        The id to join the sources on. Without it, their rows are paired in order.""",
    "where": """str, optional
        An SQL condition on any columns. Rows and files that fail it are left out, and counted in `inputs`.""",
    "extra": """{"ignore"}, optional
        Leave out the predictions whose id the truth lacks, which are otherwise an error.""",
    "format": """str, optional
        "parquet", "arrow", "csv", "jsonl", "npy", "npz" or "safetensors", for files whose suffix does not say.""",
    "encoding": """str, optional
        Of text files. Without it they are Unicode, or else Windows-1252.""",
    "header": """bool, default True
        With False, a CSV file's first row is data, and its columns are named 0, 1 and so on.""",
    "shift": """bool, default False
        Score position t against label t + 1 of the same sequence. Arguments for each token line up with the labels,
        before the shift.""",
    "mask": """array_like, optional
        0 marks padding. Under `shift` a token counts only if it and the position that predicts it are both real.""",
    "lengths": """array_like or column name, optional
        Each token's bytes, which give the bits per byte.""",
    "per_sample": """path, optional
        A .parquet, .csv or .npy file to write each sample's values to. Needs `data`.""",
    "scheduler": """str, optional
        The address of a Dask scheduler to spread the work over.""",
    "progress": """bool, default True
        Show a bar on a terminal while files take more than a second.""",
}


def with_shared_parameters[F: Callable[..., Any]](function: F) -> F:
    """Replaces a line `{shared}` in the docstring with each parameter that it has not described itself."""
    before, marker, after = (function.__doc__ or "").partition("{shared}")
    code, indent = function.__code__, before.rpartition("\n")[2]
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    entries = [f"{name} : {SHARED[name]}" for name in names if name in SHARED and f"\n{indent}{name} : " not in before]
    if marker:  # python -OO has removed the docstring
        text = "\n".join(entries).replace("\n        ", "\n    ")
        function.__doc__ = before + text.replace("\n", f"\n{indent}") + after
    return function
