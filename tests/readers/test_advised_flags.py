"""Every option that a message in the source names is shown as a flag that its command accepts."""

import ast
import shlex
from pathlib import Path
from string import Formatter

import pytest
from typer.main import get_command

import ruletide
from ruletide import Option, OptionText
from ruletide.cli.app import app
from ruletide.cli.terminal import option_flags, with_flags

COMMANDS = get_command(app).commands.values()


def constant(node):
    """A node's value, or None if it is not written out."""
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def options_in(call, assigned):
    """Yield the options in a call of `OptionText`, `Option`, `option_list` or `advise`."""
    name = getattr(call.func, "id", None)
    if name in ("OptionText", "option_list"):
        yield from (Option(k.arg, constant(k.value)) for k in call.keywords if k.arg)
    if name == "OptionText":
        variables = [node.id for node in ast.walk(call.args[0]) if isinstance(node, ast.Name)]
        for part in [call.args[0], *(value for each in variables for value in assigned(each))]:
            for text in (n.value for n in ast.walk(part) if isinstance(n, ast.Constant)):
                fields = (field for _, field, _, _ in Formatter().parse(str(text)))
                yield from map(Option, filter(None, fields))
    if name == "Option" and constant(call.args[0]):
        yield Option(*map(constant, call.args))
    if name == "advise":
        variables = [node.id for node in ast.walk(call) if isinstance(node, ast.Name)]
        for part in [call, *(value for each in variables for value in assigned(each))]:
            for changes in (node for node in ast.walk(part) if isinstance(node, ast.Dict)):
                pairs = zip(changes.keys, changes.values, strict=True)
                yield from (Option(constant(k), constant(v)) for k, v in pairs if k and constant(k))


def mentioned_options():
    found = {}
    for path in Path(ruletide.__file__).parent.rglob("*.py"):
        if "Option" not in (source := path.read_text()) and "advise" not in source:
            continue
        nodes = list(ast.walk(ast.parse(source)))
        assignments = [node for node in nodes if isinstance(node, ast.Assign)]

        def assigned(name, assignments=assignments):
            return [a.value for a in assignments if getattr(a.targets[0], "id", None) == name]

        for call in (node for node in nodes if isinstance(node, ast.Call)):
            found |= {repr(option): option for option in options_in(call, assigned)}
    return list(found.values())


def parse_as_shown(command, option, monkeypatch):
    """Return the value that a command takes from an option as its messages show it."""
    [parameter] = [each for each in command.params if each.name == option.name]
    monkeypatch.setitem(option_flags, option.name, parameter.opts[0])
    words = shlex.split(with_flags(OptionText.of([option])))
    # A value that is refused is then None, and a missing file is no error.
    context = command.make_context(command.name, words, resilient_parsing=True)
    assert not context.args, option
    return context.params[option.name]


def test_each_option_in_a_message_is_a_flag_that_takes_its_value(monkeypatch):
    options = mentioned_options()
    assert {Option("rules", False), Option("header", 0), Option("basket", "")} <= set(options)
    flags = [(c, p.name) for c in COMMANDS for p in c.params if p.opts[0].startswith("-")]
    assert {option.name for option in options} <= {name + s for _, name in flags for s in ("", "s")}
    for option in (each for each in options if each.value is not None):
        for command in (command for command, name in flags if name == option.name):
            parsed = parse_as_shown(command, option, monkeypatch)
            if isinstance(parsed, list | tuple) and not isinstance(option.value, list | tuple):
                [parsed] = parsed
            assert str(parsed) == str(option.value) or parsed == option.value, option


@pytest.mark.parametrize("name", ["-n", "--", "it's", "a b", "$x", "Größe", "*", "#", ""])
def test_any_column_name_survives_the_shell(monkeypatch, name):
    [mine] = [command for command in COMMANDS if command.name == "mine"]
    assert parse_as_shown(mine, Option("quantity", name), monkeypatch) == name
