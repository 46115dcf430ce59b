"""Conformance checks for plugins. Each raises `AssertionError`, and needs no test framework."""

from ruletide.testing.algorithms import check_algorithm
from ruletide.testing.connectors import check_sink, check_source
from ruletide.testing.metrics import check_metric
from ruletide.testing.recommenders import check_recommender

__all__ = ["check_algorithm", "check_metric", "check_recommender", "check_sink", "check_source"]
