"""Running `mine` and `run` in this process, with results in a form that can be compared."""

import json
import unicodedata

from typer.testing import CliRunner

from ruletide.cli.app import app


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def folded(items):
    texts = (unicodedata.normalize("NFKC", str(item)).lower() for item in items)
    return frozenset(" ".join(text.split()) for text in texts)


def invoke(command, file, *flags):
    """Return a command's result, and the file that has its snapshots."""
    output = file.with_name("snapshots.jsonl")
    output.unlink(missing_ok=True)
    where = ["--sink", output] if command == "run" else ["--format", "json", "--output", output]
    return CliRunner().invoke(app, [*map(str, (command, file, *where, *flags))]), output


def snapshots(command, file, *flags):
    """Return the bounds, size and rules of each window that has baskets, and the command's log."""
    result, output = invoke(command, file, *flags)
    assert result.exit_code == 0, result.stderr
    text, found = output.read_text(encoding="utf-8").strip(), []
    while text:
        snapshot, end = json.JSONDecoder().raw_decode(text)
        text = text[end:].strip()
        rules = {
            (folded(rule.pop("antecedent")), folded(rule.pop("consequent"))): rule
            for rule in snapshot["rules"]
        }
        if snapshot["n_baskets"]:
            found.append((snapshot["start"], snapshot["end"], snapshot["n_baskets"], rules))
    return found, result.stderr
