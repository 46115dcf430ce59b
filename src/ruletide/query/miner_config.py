"""Checks a miner's keywords against its window."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from ruletide.hooks.registry import Registry
from ruletide.model.times import Span
from ruletide.query.plan import QueryPlan
from ruletide.results.diff import check_fdr
from ruletide.windows.recent import checked_recent, compares_windows
from ruletide.windows.window import Window


class MinerConfig(NamedTuple):
    """Internal: `MinerKeywords`, checked."""

    registry: Registry
    plan: QueryPlan
    changes: bool
    fdr: float | None
    recent: int | Span | None
    keeps_past: bool  # whether the window before is needed

    @staticmethod
    def of(window: Window, keywords: Mapping[str, Any]) -> MinerConfig:
        options = dict(keywords)
        registry, settings = Registry(options.pop("plugins", ())), options.pop("settings", None)
        changes, fdr = options.pop("changes", False), options.pop("fdr", 0.05)
        if changes:
            check_fdr(fdr)
        recent = checked_recent(window, options.pop("recent", None))
        plan = QueryPlan.of(registry, settings, options)
        keeps_past = compares_windows(window, recent) and (changes or plan.may_read_stretches)
        return MinerConfig(registry, plan, changes, fdr, recent, keeps_past)
