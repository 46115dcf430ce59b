"""Conformance checks for plugins. Each raises `AssertionError`, and needs no test framework."""

from ruletide.testing.algorithms import check_algorithm
from ruletide.testing.metrics import check_metric

__all__ = ["check_algorithm", "check_metric"]
