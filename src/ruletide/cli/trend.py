"""`ruletide trend`: the counts of an itemset or a rule in each step of a sales file."""

from __future__ import annotations

from dataclasses import replace
from io import TextIOWrapper
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import typer

from ruletide.cli import flag_groups as groups
from ruletide.cli.flags import FlagGroup
from ruletide.cli.mine import read_files
from ruletide.cli.terminal import notify, show
from ruletide.model.errors import OptionError
from ruletide.model.option_text import OptionText, about
from ruletide.model.times import Span

if TYPE_CHECKING:
    from ruletide.results.trend import Trend
    from ruletide.windows.steps import Step

_FORMATS = "table", "json", "csv"


class TrendOptions(msgspec.Struct, frozen=True, kw_only=True):
    """What is counted, in what steps, and how it is written."""

    consequent: Annotated[tuple[str, ...], about("For a rule, an item on its right.")] = ()
    step: Annotated[
        str | None,
        about("A span such as 1d or 1w, or a number of baskets. Default: to suit the file."),
    ] = None
    given: Annotated[tuple[str, ...], about("Count only baskets with this item or group.")] = ()
    taxonomy: Annotated[str | None, about("A table of products, then ever wider groups.")] = None
    timezone: Annotated[
        str | None, about("Where days begin, and how a time with no zone is read. Default: UTC.")
    ] = None
    origin: Annotated[str | None, about("A time at which a step ends. Default: a Monday.")] = None
    format: Annotated[
        Literal["table", "json", "csv"] | None,
        about("A table, unless the name of the output says otherwise."),
    ] = None
    output: Annotated[str | None, about("The file to write, if all goes well.")] = None


_TrendFlags = Annotated[
    TrendOptions,
    FlagGroup(
        TrendOptions,
        "Trend",
        flag_names={"output": ("--output", "-o")},
        metavars={"consequent": "ITEM", "given": "ITEM", "step": "STEP", "origin": "TIME"}
        | dict.fromkeys(("taxonomy", "output"), "FILE"),
    ),
]


def trend(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Sales, as for mine; - is stdin.")],
    items: Annotated[
        list[str], typer.Argument(metavar="ITEM", help="The itemset, or a rule's left side.")
    ],
    options: _TrendFlags,
    reading: groups.ReadFlags,
    plugins: groups.PluginFlags,
) -> None:
    """Count any items, or a rule, in each day, week or other step of a sales file."""
    from ruletide.cli.output import format_of, open_stream
    from ruletide.hooks.registry import Registry
    from ruletide.query.plan import QueryPlan
    from ruletide.query.trends.batch import batch_trend, batch_window
    from ruletide.query.trends.request import TrendRequest

    output = groups.OutputOptions(format=options.format, output=options.output)
    if (format := format_of(output)) not in _FORMATS:
        raise OptionError(f"a trend is written as a table, JSON or CSV, not as {format}")
    plan = QueryPlan.of(Registry(plugins.plugin), plugins.settings(), {"loose_items": True})
    scope = {"given": options.given, "taxonomy": options.taxonomy}
    request = TrendRequest.of(plan, items, options.step, options.consequent, scope)
    window = batch_window(options.timezone, options.origin)
    reading = reading | {"timezone": options.timezone} | _use_of_times(request.step)
    with open_stream(output.path, [file, *filter(None, [options.taxonomy])]) as out:
        baskets = read_files([file], reading, plugins.plugin)
        if isinstance(request.step, int) and "time" not in reading:
            baskets = replace(baskets, times=None)  # times that were read for a tag set no order
        _write(batch_trend(request, window, baskets), format, out)
    if request.step is None and baskets.times is None:
        notify(OptionText("The steps are of baskets. For days, name a column with {time}."), "dim")


def _use_of_times(step: Step | None) -> dict[str, Any]:
    """Return the reading options that give the baskets the times that a step needs."""
    if isinstance(step, Span):
        return {"is_timed": True, "takes_dates": step.calendar}
    return {"takes_dates": step is None}


def _write(found: Trend, format: str, out: TextIOWrapper) -> None:
    if format == "table":
        show(found.table(notes=()), out)
    else:
        out.buffer.write((found.to_json() + "\n" if format == "json" else found.to_csv()).encode())
    for note in found.notes:
        notify(note, "yellow")
