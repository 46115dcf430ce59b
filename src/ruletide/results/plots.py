"""Rules, findings and trends as Plotly figures, in the dashboard's colours."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
from plotly.graph_objects import Figure, Scatter

from ruletide.model.arrays import Floats, Indices
from ruletide.model.errors import OptionError
from ruletide.model.event import Item
from ruletide.model.finding import Finding
from ruletide.model.name_matching import unknown_name_message
from ruletide.model.rule import CORE_METRICS, Rule
from ruletide.model.trend_point import TrendPoint
from ruletide.results.columnar import ColumnarList, ItemsetColumn
from ruletide.results.graph_layout import graph_layout
from ruletide.results.text_table import format_items, printable
from ruletide.results.wording import format_count

_TEAL, _AMBER = "#0b7f86", "#d98a1f"
_LIFT_COLOURS = [[0, "#f2c14e"], [0.3, "#62bd91"], [0.6, _TEAL], [1, "#1d2260"]]
#: Above this many rules, the scatter has one for each cell of a grid with about as many.
_MAX_POINTS = 5000
#: A graph of more rules than the first of these has only those that add an item, up to the second.
_MAX_GRAPH_RULES, _MAX_GRAPH_ITEMS = 25, 30
_MAX_GRAPH_FINDINGS = 15
#: A graph's rules are chosen from this many of the shortest.
_MAX_GRAPH_CANDIDATES = 5000


class _Link(NamedTuple):
    """A rule or a finding in a graph."""

    antecedent: tuple[Item, ...]
    consequent: tuple[Item, ...]
    confidence: float
    text: str  #: as Plotly's markup
    is_arrow: bool = True


def rules_figure(rules: ColumnarList[Rule], kind: str) -> Figure:
    """Return the "scatter" or the "graph" of some rules. Raises `OptionError` for another kind."""
    if kind == "scatter":
        return _scatter(rules)
    if kind != "graph":
        raise OptionError(unknown_name_message("plot", kind, ["scatter", "graph"]))
    drawn = list(rules) if len(rules) <= _MAX_GRAPH_RULES else _adding_items(rules)
    links = [_Link(r.antecedent, r.consequent, r.confidence, _describe(r)) for r in drawn]
    title, subtitle = format_count(len(rules), "rule"), "thicker is more confident"
    if len(drawn) < len(rules):
        title = f"{len(drawn)} of {title}"
        subtitle = f"the shortest and best that each add an item; {subtitle}"
    return _graph(links, title, subtitle)


def _adding_items(rules: ColumnarList[Rule]) -> list[Rule]:
    """Return a few rules that show many items. The best alone are often all about one family."""
    sides = (each for each in rules.arrays().values() if isinstance(each, ItemsetColumn))
    lengths = sum(side.rows().lengths for side in sides)
    drawn, items = [], set[Item]()
    for rule in rules[np.argsort(lengths, kind="stable")[:_MAX_GRAPH_CANDIDATES]]:
        if len(items) < _MAX_GRAPH_ITEMS and not items.issuperset(
            own := rule.antecedent + rule.consequent
        ):
            drawn.append(rule)
            items.update(own)
    return drawn


def findings_figure(findings: Sequence[Finding]) -> Figure:
    """Return a graph of the first findings' strongest pairs."""
    first, links = findings[:_MAX_GRAPH_FINDINGS], []
    for each in first:
        text, is_bundle = _markup(str(each)), each.kind == "bundle"
        links.append(_Link(each.antecedent, each.consequent, each.confidence, text, is_bundle))
    title = f"The first {len(first)} of " * (len(first) < len(findings))
    title += format_count(len(findings), "finding")
    return _graph(links, title, "each one's strongest pair; an arrow is a bundle")


def trend_figure(title: str, points: Sequence[TrendPoint], is_rule: bool) -> Figure:
    """Return a line of a rule's confidence, or of an itemset's support. Partial steps are open."""
    measure, starts = "confidence" if is_rule else "support", [p.start for p in points]
    among = (p.antecedent_count if is_rule else p.n_baskets for p in points)
    line = Scatter(
        # Plotly shows a time as it is written, and has no zones.
        x=[
            start.replace(tzinfo=None) if isinstance(start, datetime) else start for start in starts
        ],
        y=[getattr(p, measure) for p in points],
        mode="lines+markers",
        line={"color": _TEAL},
        marker={"symbol": ["circle-open" if p.partial else "circle" for p in points]},
        hovertext=[f"{p.count:,} of {n:,} baskets" for p, n in zip(points, among, strict=True)],
        hoverinfo="x+y+text",
    )
    is_timed = any(isinstance(start, datetime) for start in starts)
    return _figure(
        [line],
        _markup(title),
        xaxis={"title": None if is_timed else "Sales"},
        yaxis={"title": measure.title(), "tickformat": ".3~p", "rangemode": "tozero"},
    )


def _scatter(rules: ColumnarList[Rule]) -> Figure:
    support, confidence, lift = (np.asarray(rules.arrays()[name]) for name in CORE_METRICS)
    rows = _thinned(np.log(support), confidence, lift)
    title = format_count(len(rules), "rule")
    if len(rows) < len(rules):
        title = f"{len(rows):,} of {title}<br><sup>where they overlap, the highest lift</sup>"
    points = Scatter(
        x=support[rows],
        y=confidence[rows],
        mode="markers",
        hovertext=list(map(_describe, rules[rows])),
        hoverinfo="text",
        marker={
            "size": 6 if len(rows) > 300 else 10,
            "color": lift[rows],
            "colorscale": _LIFT_COLOURS,
            "colorbar": {"title": "Lift", "thickness": 10},
        },
    )
    is_wide = len(rows) and support.max() > 5 * support.min()  # most rules are rare
    return _figure(
        [points],
        title,
        xaxis={"title": "Support", "tickformat": ".3~p", "type": "log" if is_wide else "linear"},
        yaxis={"title": "Confidence", "tickformat": ".3~p"},
    )


def _thinned(x: Floats, y: Floats, lift: Floats) -> Indices:
    """Return the rows to draw, the highest lift last, so that it is on top."""
    rows = np.arange(len(lift))
    if len(rows) > _MAX_POINTS:
        side = int(_MAX_POINTS**0.5)
        across, up = (np.rint((v - v.min()) / (np.ptp(v) or 1) * (side - 1)) for v in (x, y))
        cells, best = (across * side + up).astype(np.intp), np.zeros(side * side)
        np.maximum.at(best, cells, lift)
        rows = np.flatnonzero(lift == best[cells])
        rows = rows[np.unique(cells[rows], return_index=True)[1]]
    return rows[np.argsort(lift[rows], kind="stable")]


def _graph(links: Sequence[_Link], title: str, subtitle: str) -> Figure:
    """Return a graph with a node for each item. A link of over two items has a dot of its own."""
    items = list(dict.fromkeys(x for link in links for x in link.antecedent + link.consequent))
    nodes, n_nodes = {item: at for at, item in enumerate(items)}, len(items)
    edges: list[tuple[int, int, _Link]] = []
    anchors = []  # a link's text is shown between these two nodes
    for link in links:
        left, right = ([nodes[item] for item in side] for side in link[:2])
        if len(left) == len(right) == 1:
            edges.append((left[0], right[0], link))
            anchors.append((left[0], right[0]))
        else:
            edges += [(at, n_nodes, link) for at in left] + [(n_nodes, at, link) for at in right]
            anchors.append((n_nodes, n_nodes))
            n_nodes += 1
    places = graph_layout(n_nodes, [edge[:2] for edge in edges])
    starts, ends = places[np.array(anchors, np.intp).reshape(-1, 2).T]
    x, y = (0.6 * starts + 0.4 * ends).T  # off centre, so that the link back has its own place
    dots = Scatter(x=x, y=y, mode="markers", marker={"size": 5, "color": _TEAL})
    dots.update(hovertext=[link.text for link in links], hoverinfo="text")
    x, y = places[: len(items)].T
    labelled = Scatter(x=x, y=y, mode="markers+text", marker={"size": 13, "color": "#1d2260"})
    labelled.update(text=list(map(_label, items)), textposition="top center", textfont={"size": 10})
    labelled.update(hovertext=[_markup(str(item)) for item in items], hoverinfo="text")
    labelled.update(cliponaxis=False)
    arrows = [_arrow(places[a], places[b], link, b < len(items)) for a, b, link in edges]
    hidden = {"visible": False}
    title += f"<br><sup>{subtitle}</sup>"
    return _figure(
        [dots, labelled], title, xaxis=hidden, yaxis=hidden, annotations=arrows, height=720
    )


def _arrow(start: Floats, end: Floats, link: _Link, ends_at_item: bool) -> dict[str, Any]:
    return {
        **dict(zip(("ax", "ay", "x", "y"), [*start.tolist(), *end.tolist()], strict=True)),
        "axref": "x",
        "ayref": "y",
        "text": "",
        "arrowhead": 2 if ends_at_item and link.is_arrow else 0,
        "arrowwidth": 0.8 + 1.6 * link.confidence**2,
        "arrowcolor": _TEAL if link.is_arrow else _AMBER,
        "standoff": 8 * ends_at_item,
        "opacity": 0.55,
    }


def _figure(traces: Iterable[Scatter], title: str, **layout: Any) -> Figure:
    shared = {"title": title, "template": "plotly_white", "showlegend": False}
    return Figure(list(traces), shared | layout)


def _describe(rule: Rule) -> str:
    sides = f"{format_items(rule.antecedent)} → {format_items(rule.consequent)}"
    numbers = f"count {rule.count:,}, confidence {rule.confidence:.1%}, lift {rule.lift:,.2f}"
    return f"<b>{_markup(sides)}</b><br>{numbers}"


def _label(item: Item) -> str:
    return "<br>".join(map(_markup, textwrap.wrap(str(item), 16, max_lines=3, placeholder="…")))


def _markup(text: str) -> str:
    """Escape text, since Plotly reads HTML in a label, and TeX between dollar signs."""
    return html.escape(printable(text), quote=False).replace("$", "&#36;")
