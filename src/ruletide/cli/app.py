"""The Typer application, which lists the commands."""

from __future__ import annotations

from typing import Annotated

import typer

import ruletide
from ruletide.cli.compare import compare
from ruletide.cli.demo import demo
from ruletide.cli.evaluate import evaluate
from ruletide.cli.flags import FlagCommand, command
from ruletide.cli.mine import mine
from ruletide.cli.plugins import plugins
from ruletide.cli.rejected import rejected
from ruletide.cli.run import RunCommand, run
from ruletide.cli.snapshots import diff, recommend, snapshot
from ruletide.cli.trend import trend

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for function in (
    demo,
    mine,
    run,
    snapshot,
    trend,
    compare,
    diff,
    recommend,
    evaluate,
    rejected,
    plugins,
):
    app.command(cls=RunCommand if function is run else FlagCommand)(command(function))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ruletide {ruletide.__version__}")
        raise typer.Exit


@app.callback(help=ruletide.__doc__)
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
