"""The command line. `app` lists the commands.

Every run imports every command, so a command imports the engine only once it is called.
"""

from __future__ import annotations

import gc
import io
import os
import sys


def main() -> None:
    """Run the `ruletide` command."""
    gc.set_threshold(100_000)  # importing numba makes many objects, and next to no garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle threads would spin during start-up
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for terminals that are not UTF-8
    try:
        from ruletide.cli.app import app

        app(prog_name="ruletide")
    except KeyboardInterrupt:
        raise SystemExit(130) from None
