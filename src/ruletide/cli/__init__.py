"""The command line: a file for each command, listed in `app`.

Every run imports every command, so a command imports the engine only once it is called.
"""

from __future__ import annotations


def main() -> None:
    try:
        from ruletide.cli.app import app

        app(prog_name="ruletide")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
