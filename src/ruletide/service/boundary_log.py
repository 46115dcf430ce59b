"""Writes the log's lines about each boundary."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence

from ruletide.model.option_text import OptionText
from ruletide.results.snapshot import Snapshot
from ruletide.results.wording import format_count
from ruletide.service.retry import log


def log_boundary(
    snapshots: Sequence[Snapshot], seconds: float, hints: Mapping[str | None, str]
) -> None:
    """Log one line for all of a boundary's groups, and more if any was raised, failed or empty."""
    sequence = snapshots[0].sequence
    if log.isEnabledFor(logging.INFO):
        _log_summary(snapshots, seconds)
    if reason := _first(snapshots, "raised"):
        fields = {"event": "raised", "sequence": sequence, "raised": str(reason)}
        log.warning("Boundary %d: %s", sequence, reason, extra={"fields": fields})
    if failure := failure_of(snapshots):
        fields = {"event": "failed", "sequence": sequence, "error": str(_first(snapshots, "error"))}
        log.error("%s", failure, extra={"fields": fields})
    for group, hint in hints.items():
        text = hint + f" (in the group {group!r})" * bool(group)
        fields = {"event": "hint", "sequence": sequence, "hint": str(text)}
        log.info("Boundary %d: %s", sequence, text, extra={"fields": fields})


def failure_of(snapshots: Sequence[Snapshot]) -> str | None:
    """Return why a boundary, or some of its groups, could not be mined."""
    error = _first(snapshots, "error")
    return error and f"snapshot {snapshots[0].sequence} has no rules: " + error


def _first(snapshots: Sequence[Snapshot], field: str) -> str | None:
    """Return a field of the first snapshot that has it set, naming the groups that do."""
    found = [snapshot for snapshot in snapshots if getattr(snapshot, field)]
    if not found:
        return None
    others = f" and {len(found) - 1:,} more" * (len(found) > 1)
    where = f" (in the group {found[0].group!r}{others})" * bool(found[0].group)
    return OptionText.of([found[0].marked(getattr(found[0], field)), where])


def _log_summary(snapshots: Sequence[Snapshot], seconds: float) -> None:
    first, counts = snapshots[0], [snapshot.min_count for snapshot in snapshots]
    start, end = (each and each.isoformat() for each in (first.start, first.end))
    places, n_groups = first.bounds.places, sum(bool(snapshot.group) for snapshot in snapshots)
    fields = {
        "event": "boundary",
        "sequence": first.sequence,
        "start": start,
        "end": end,
        "places": places,
        "partial": first.partial,
        "groups": n_groups,
        "n_baskets": sum(snapshot.n_baskets for snapshot in snapshots),
        "n_rules": sum(len(snapshot.rules) for snapshot in snapshots),
        "min_count": min(counts),
        "seconds": round(seconds, 6),
    }
    if first.groups_left_out:
        fields["groups_left_out"] = first.groups_left_out
    if first.findings is not None:
        fields["n_findings"] = sum(len(snapshot.findings or ()) for snapshot in snapshots)
    n_stories = sum(len(snapshot.news or ()) for snapshot in snapshots)
    if first.news is not None:
        fields["n_stories"] = n_stories
    window = f"sales {places[0] + 1:,} to {places[1]:,}" if places else f"{start or 'up'} to {end}"
    parts = [
        window + " (partial)" * first.partial,
        *[f"{n_groups:,} groups"] * bool(n_groups),
        *([f"{first.groups_left_out:,} small groups left out"] if first.groups_left_out else []),
        f"{fields['n_baskets']:,} baskets",
        *([f"{fields['n_findings']:,} findings"] if "n_findings" in fields else []),
        *[format_count(n_stories, "story", "stories")] * (first.news is not None),
        f"{fields['n_rules']:,} rules",
        f"count {min(counts):,}" + f" to {max(counts):,}" * (max(counts) > min(counts)),
        f"{seconds:.3f} s",
    ]
    log.info("Boundary %d: %s", first.sequence, ", ".join(parts), extra={"fields": fields})
