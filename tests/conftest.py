import gc
import os
import re
import signal
from functools import cache
from pathlib import Path

import pytest
import typer.testing
from hypothesis import HealthCheck, settings

# Seeded and quick by default. `--hypothesis-profile thorough` searches afresh, and for longer.
_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_common)
settings.register_profile("brief", derandomize=True, max_examples=25, **_common)
settings.register_profile("thorough", derandomize=False, max_examples=1500, **_common)
settings.load_profile("quick")

# A shell starts a background job deaf to Ctrl-C, which several tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The collector would spend a twelfth of the time on imported modules and collected tests.
gc.set_threshold(20_000)
# Typer would build the options again for each call, a large part of a small one's time.
typer.testing._get_command = cache(typer.testing._get_command)

SLOW_FIXTURES = {"redis", "rabbit", "kafka", "broker", "browser", "data"}
# Kernels don't check bounds, so .ci/run compiles them with checks for these tests.
BOUNDS_CHECKED = re.compile(
    r"tests/(engine/|queries/|findings/test_counts|windows/test_window_machine)"
    r"(?!.*(online_retail|TwentyRefusals|kernel_cache|without_jit|disconnects|jpmml))"
)
# Checks change the machine code, so these run both with and without them.
BOTH_WAYS = re.compile(r"tests/engine/test_(miner_machine|larger_inputs|pattern_bases|ranking)")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs a server, a browser or the public data is slow without saying so."""
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if is_checked := BOUNDS_CHECKED.match(item.nodeid):
            item.add_marker(pytest.mark.bounds_checked)
        if not is_checked or BOTH_WAYS.match(item.nodeid):
            item.add_marker(pytest.mark.unchecked)
    # Slow files go first, so that no worker is left alone with one at the end.
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    waiting = {item.path for item in items if SLOW_FIXTURES.intersection(item.fixturenames)}
    items.sort(key=lambda item: (item.path not in waiting, item.path not in slow))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "RULETIDE_DATA" not in os.environ:
        give_up = pytest.fail if os.environ.get("RULETIDE_REQUIRE_ALL") else pytest.skip
        give_up("needs the public data sets: set RULETIDE_DATA to their folder")
    return Path(os.environ["RULETIDE_DATA"])
