"""A field of a Struct becomes a flag."""

import logging
from fractions import Fraction
from typing import Annotated, Literal

import msgspec
import pytest
import typer
from msgspec import Meta
from typer.testing import CliRunner

from ruletide.cli.app import app
from ruletide.cli.flags import FlagGroup, command
from ruletide.ingest.options import ReadOptions
from ruletide.model.errors import InputError
from ruletide.model.option_text import OptionText
from ruletide.model.query import Query


class Brew(msgspec.Struct, kw_only=True):
    top_up: Annotated[Annotated[int, Meta(ge=1)] | None, Meta(description="Refills.")] = None
    strength: Annotated[Fraction, Meta(description="How strong.")] = Fraction(1, 4)
    leaves: Annotated[tuple[str | int, ...], Meta(description="A leaf.")] = ()
    milk: Annotated[bool, Meta(description="With milk.")] = True
    cup: Annotated[Literal["mug", "bowl"] | None, Meta(description="Its cup.")] = None


def brew(options: Annotated[dict, FlagGroup(Brew, "Tea", dict)]):
    print(options)


@pytest.fixture
def run():
    tea = typer.Typer()
    tea.command()(command(brew))
    return lambda words: CliRunner().invoke(tea, words, env={"COLUMNS": "200"}).stdout


def test_only_what_was_typed_reaches_the_command(run):
    assert run("") == "{}\n"
    given = {"top_up": 2, "strength": "0.10", "leaves": ["a", "7"], "milk": False, "cup": "mug"}
    assert (
        run("--top-up 2 --strength 0.10 --leaves a --leaves 7 --no-milk --cup mug") == f"{given}\n"
    )


def test_help_comes_from_the_field(run):
    shown = run("--help")
    for text in "Tea", "Refills.", "How strong. Default: 0.25.", "A leaf. Repeatable.", "'mug'":
        assert text in shown


def test_mine_has_a_flag_for_every_option():
    flags = {flag.name: flag for flag in typer.main.get_command(app).commands["mine"].params}
    for name in *Query.__struct_fields__, *ReadOptions.__struct_fields__:
        assert flags[name].help
    assert flags["metrics"].opts == ["--metric"]


@pytest.mark.parametrize("logged", [False, True])
@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (OptionText("raise {top_up}"), "raise --top-up"),
        (OptionText("try {top_up} or {cup}", top_up=0, cup="mug"), "try --top-up 0 or --cup mug"),
        (OptionText("try {milk}", milk=False), "try --no-milk"),
        (OptionText("try {milk}", milk=True), "try --milk"),
        (
            OptionText("try {leaves}", leaves=["earl grey", 7]),
            "try --leaves 'earl grey' --leaves 7",
        ),
        (OptionText("try {sugar}", sugar=2), "try sugar=2"),
        (OptionText("{milk} is no item of {}", "top_up=1"), "--milk is no item of top_up=1"),
    ],
)
def test_a_message_shows_its_options_as_the_commands_flags(text, shown, logged):
    def complain(options: Annotated[dict, FlagGroup(Brew, "Tea", dict)]):
        if not logged:
            raise InputError(text)
        logging.getLogger("ruletide").warning("Error: %s", text)

    tea = typer.Typer()
    tea.command()(command(complain))
    assert CliRunner().invoke(tea, "").stderr == f"Error: {shown}\n"
