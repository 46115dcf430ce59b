"""Forks `ruletide` for a line of arguments, prints its id, and after another line its exit code.

Loading the kernels takes longer than a process lives in the crash tests, so it is done once.
"""

import gc
import importlib.util
import json
import os
import sys
import tempfile

import typer.main
from service_kit import untidy_day

import ruletide
from ruletide.cli.app import app

for module in filter(importlib.util.find_spec, ["redis", "pika", "confluent_kafka"]):
    importlib.import_module(module)
for window in ruletide.Sliding(40, 20), ruletide.Sliding("60s", "20s"):
    with tempfile.TemporaryDirectory() as state:
        for n in 200, 400:
            options = {"window": window, "state": state, "changes": True, "min_count": 3}
            sinks = [f"{state}/all.jsonl", f"changes:{state}/changes.jsonl"]
            ruletide.Runner(untidy_day(n)[n - 200 :], sinks, fdr=1, **options).run()
command = typer.main.get_command(app)
gc.freeze()  # or each child's collector would copy all the pages that it shares

for line in sys.stdin:
    if not (child := os.fork()):
        folder, *arguments = json.loads(line)
        os.chdir(folder)
        os.dup2(os.open("log", os.O_WRONLY), 2)
        command(arguments)  # which exits
    print(child, flush=True)
    sys.stdin.readline()  # until it is reaped, its id can be signalled even if it has ended
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
