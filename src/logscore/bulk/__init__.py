"""Evaluates and compares prediction sets of any size. docs/evaluation.md is the manual."""

from logscore.bulk.api import compare, evaluate
from logscore.bulk.comparer import Comparer
from logscore.bulk.evaluator import Evaluator
from logscore.bulk.results import Comparison, Report

__all__ = ["Comparer", "Comparison", "Evaluator", "Report", "compare", "evaluate"]
