"""Forks a `ruletide` for each line of arguments, and prints its id and then its exit code.

Loading the kernels takes longer than a process lives in the crash tests, so it is done once.
"""

import importlib.util
import json
import os
import sys
import tempfile

from service_kit import untidy_day

import ruletide
from ruletide.cli.app import app

for module in filter(importlib.util.find_spec, ["redis", "pika", "confluent_kafka"]):
    importlib.import_module(module)
for window in ruletide.Sliding(40, 20), ruletide.Sliding("60s", "20s"):
    with tempfile.TemporaryDirectory() as state:
        for n in 1000, 2000:
            options = {"window": window, "state": state, "changes": True, "min_count": 3}
            ruletide.Runner(untidy_day(n)[n - 1000 :], **options).run()

for line in sys.stdin:
    if not (child := os.fork()):
        folder, *arguments = json.loads(line)
        os.chdir(folder)
        app(arguments)  # which exits
    print(child, flush=True)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
