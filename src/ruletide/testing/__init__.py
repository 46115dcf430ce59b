"""Conformance checks for plugins. Each raises `AssertionError`, and needs no test framework."""

from ruletide.testing.algorithms import check_algorithm
from ruletide.testing.metrics import check_metric
from ruletide.testing.sinks import check_sink
from ruletide.testing.sources import check_source

__all__ = ["check_algorithm", "check_metric", "check_sink", "check_source"]
