"""Evaluates and compares prediction sets of any size."""

from logscore.bulk.api import compare, evaluate
from logscore.bulk.output.drift import Drift
from logscore.bulk.output.results import Comparison, Report
from logscore.bulk.summary.comparer import Comparer
from logscore.bulk.summary.evaluator import Evaluator
from logscore.bulk.summary.version_0 import register_old_names

register_old_names(Evaluator, Comparer)

__all__ = ["Comparer", "Comparison", "Drift", "Evaluator", "Report", "compare", "evaluate"]
