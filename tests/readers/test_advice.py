"""The options that a message advises can be pasted, into a call or a command, and then work."""

import re
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from ruletide import Fields, InputError, OptionError, read
from ruletide.cli.app import app

# A file, a pattern around the advice that it gets, and its baskets once the advice is taken.
CASES = {
    "two options": (
        "Order,Item Name,Product\n1,a,x\n1,b,y\n",
        r"For a row per item, use (.*)\.\n",
        [["a", "b"]],
    ),
    "a repeated option": (
        "Store,Receipt,Item\nN,1,a\nN,1,b\nS,1,c\n",
        r"start again, use (.*)\. If",
        [["a", "b"], ["c"]],
    ),
    "an empty value": ("Order,Item,Qty\n1,a,few\n", r"quantities with (.*)\.$", [["a"]]),
    "a switch": ('Order,Items\n1,"2 x a,b"\n', r"keep them, use (.*)\.", [["2 x a", "b"]]),
    "a name that needs quoting": (
        "Order,Item,it's $n \\ m\n1,a,1\n1,b,-1\n",
        r"are returns, use (.*)\.",
        [["a"]],
    ),
    "a line break": (
        'Order,Item\n0,"a\nb"\n' + "".join(f"{n},a\n" for n in range(1, 600)) + "1,b\n",
        r"for several, (.*)\.",
        [["a", "b"]] * 2 + [["a"]] * 598,
    ),
}
cases = pytest.mark.parametrize(("content", "pattern", "baskets"), CASES.values(), ids=CASES)


@cases
def test_advice_in_python(read_text, content, pattern, baskets):
    try:
        message = str(read_text(content).report)
    except InputError as error:
        message = str(error)
    assert "--" not in message.partition("sales.csv")[2]
    keywords = eval(f"dict({re.search(pattern, message)[1]})")
    assert list(read_text(content, **keywords)) == baskets


@cases
@pytest.mark.skipif(not shutil.which("bash"), reason="a shell splits the advice into words")
def test_advice_on_the_command_line(save, monkeypatch, content, pattern, baskets):
    command, tables = ["mine", str(save(content))], []
    advice = re.search(pattern, CliRunner().invoke(app, command).stderr)[1]
    words = subprocess.check_output(["bash", "-c", rf"printf '%s\0' {advice}"], text=True)

    def recording_read(*files, **options):
        tables.append(read(*files, **options))
        return tables[-1]

    monkeypatch.setattr("ruletide.read", recording_read)
    assert CliRunner().invoke(app, command + words.split("\0")[:-1]).exit_code == 0
    assert list(map(list, tables)) == [baskets]


@pytest.mark.parametrize(
    ("options", "mentioned"),
    [
        ({"header": -1}, ("header",)),
        ({"date_order": "dym"}, ("date_order",)),
        ({"basket": ["Order", 2]}, ("basket",)),
        ({"skip": "Item"}, ("skip",)),
        ({"item_separator": ",", "layout": "long"}, ("item_separator", "layout")),
    ],
    ids=str,
)
def test_a_bad_option_is_named_as_data(options, mentioned):
    with pytest.raises(OptionError) as raised:
        read("unread.csv", **options)
    assert raised.value.options == mentioned


def test_clashing_fields_are_named_as_data():
    with pytest.raises(OptionError) as raised:
        Fields(quantity="n", item_separator=",")
    assert raised.value.options == ("item_separator", "quantity")
