"""Run the benchmarks, each in a process of its own: `python -m benchmarks [SUITE ...]`."""

import argparse
import os
import platform
import subprocess
import sys

SUITES = [
    "boundary",
    "cold",
    "findings",
    "recommending",
    "http_recommend",
    "feeding",
    "algorithms",
    "queries",
    "memory",
    "files",
    "interfaces",
    "dashboard",
    "commands",
    "metrics",
    "service",
    "streams",
    "cluster",
    "cluster_streams",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--one-core", action="store_true", help="pin every process to one core")
    arguments = parser.parse_args()
    for name in set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {name!r}")
    if arguments.one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    # Whole processes are timed too, and users have their bytecode compiled.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"Python {platform.python_version()} on {platform.machine()}", flush=True)
    for name in arguments.suites or SUITES:
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)


main()
