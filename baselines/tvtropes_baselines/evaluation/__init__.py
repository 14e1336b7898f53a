"""Evaluation of saved runs, and of any model's prediction files, on labelled text."""

from tvtropes_baselines.evaluation.comparison import compare
from tvtropes_baselines.evaluation.evaluator import evaluate

__all__ = ["compare", "evaluate"]
