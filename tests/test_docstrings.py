"""`help()` stands alone, and a type checker knows what each reduction returns."""

import doctest
import inspect
import re
from importlib.util import find_spec

import pytest
from fresh import python

import logscore as ls
from logscore import compat, continuous, gradient

FUNCTIONS = [getattr(module, name) for module in (ls, continuous, gradient) for name in module.__all__]
FUNCTIONS += [compat.log_loss, compat.d2_log_loss_score, compat.entropy, compat.jensenshannon]
FUNCTIONS = [each for each in FUNCTIONS if inspect.isfunction(each) and each is not ls.show_config]
METHODS = [getattr(kind, name) for kind in (ls.Evaluator, ls.Comparer) for name in ("__init__", "update", "merge")]


@pytest.mark.parametrize("function", FUNCTIONS + METHODS, ids=lambda each: each.__qualname__)
def test_every_parameter_is_described(function):
    text = inspect.getdoc(function)
    described = re.findall(r"\w+", " ".join(re.findall(r"^[*\w, ]+(?= : |$)", text.partition("-----\n")[2], re.M)))
    assert set(inspect.signature(function).parameters) - {"self"} <= set(described)
    assert "docs/" not in text and "{shared}" not in text


@pytest.mark.parametrize("each", [*FUNCTIONS, ls.Evaluator, ls.Comparer], ids=lambda each: each.__qualname__)
def test_the_example(each):
    example = doctest.DocTestParser().get_doctest(each.__doc__, {each.__name__: each}, each.__name__, None, 0)
    assert example.examples and doctest.DocTestRunner().run(example).failed == 0


def test_without_docstrings():
    assert python("-OO", "-c", "import logscore; logscore.evaluate([1], [0.5])").returncode == 0


@pytest.mark.skipif(not find_spec("mypy"), reason="needs mypy")
def test_overloads(tmp_path):
    program = """
from typing import Any, assert_type
from numpy.typing import NDArray
import logscore as ls
assert_type(ls.log_loss([1], [0.5], labels=[0, 1]), float)
assert_type(ls.kl_divergence([1], [1], reduction="sum", kind=("probs", "logits")), float)
assert_type(ls.entropy([1], reduction="none", base=2), NDArray[Any])
ls.entropy([1], eps=0.1)  # type: ignore[call-overload]
"""
    checked = python("-m", "mypy", "--config-file=", "--cache-dir", str(tmp_path), "--follow-imports=silent",
                     "--warn-unused-ignores", "-c", program, timeout=200)  # fmt: skip
    assert checked.returncode == 0, checked.stdout
