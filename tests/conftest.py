import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Seeded and quick by default. `--hypothesis-profile thorough` searches afresh, and for longer.
_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", derandomize=True, max_examples=100, **_common)
settings.register_profile("thorough", derandomize=False, max_examples=1500, **_common)
settings.load_profile("quick")

# A shell starts a background job deaf to Ctrl-C, which several tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)

SLOW_FIXTURES = {"redis", "rabbit", "kafka", "broker", "browser", "data"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs a server, a browser or the public data is slow without saying so."""
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if "RULETIDE_DATA" not in os.environ:
        give_up = pytest.fail if os.environ.get("RULETIDE_REQUIRE_ALL") else pytest.skip
        give_up("needs the public data sets: set RULETIDE_DATA to their folder")
    return Path(os.environ["RULETIDE_DATA"])
