"""Rewrites the catalogue in metrics.md from the built-in metrics: `python docs/make_metrics.py`."""

from __future__ import annotations

import ast
import inspect
import re
from itertools import groupby
from pathlib import Path

from ruletide import Metric
from ruletide.builtin.metrics import ruletide_metrics
from ruletide.cli.plugins import format_range

PAGE = Path(__file__).with_name("metrics.md")
MARK = "<!-- docs/make_metrics.py writes all that follows. -->\n"
HEADER = "| name | meaning | formula | range | better | source |\n|---|---|---|---|---|---|"


def page() -> str:
    """Return the text of metrics.md, with a fresh catalogue."""
    metrics = ruletide_metrics()
    lines = [PAGE.read_text("utf-8").partition(MARK)[0] + MARK.strip()]
    originals = (metric for metric in metrics if not metric.alias_of)
    for family, members in groupby(originals, _family):
        title, _, about = family.partition(": ")
        lines += ["", f"### {title}", "", about[0].upper() + about[1:], "", HEADER]
        for metric in members:
            names = [f"`{m.name}`" for m in metrics if metric.name in (m.name, m.alias_of)]
            cells = ", ".join(names), metric.help, _formula(metric), format_range(metric) or "any"
            lines.append(f"| {' | '.join([*cells, metric.better, metric.source])} |")
    return "\n".join(lines) + "\n"


def _family(metric: Metric) -> str:
    """Return the text of the last `# ---` heading above a metric in its file."""
    lines, start = inspect.findsource(metric.formula)
    return re.findall(r"^# --- (.*)", "".join(lines[:start]), re.MULTILINE)[-1]


def _formula(metric: Metric) -> str:
    """Return a metric's code if it calls no helper, or else a link to its file."""
    [function] = ast.parse(inspect.getsource(metric.formula)).body
    code = "; ".join(map(ast.unparse, function.body[1:]))
    if re.search(r"\b_[a-z]|upper_tail", code):
        module = metric.formula.__module__
        return f"[code](../src/{module.replace('.', '/')}.py)"
    code = re.sub(r"\b(r\.|np\.|return )|\(r\)|: Floats", "", code)
    return f"`{code.replace('antecedent_count', 'nX').replace('consequent_count', 'nY')}`"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
