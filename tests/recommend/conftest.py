import pytest

from ruletide.query.recommending.refresher import Refresher


@pytest.fixture
def no_thread(monkeypatch):
    """Keep the first model, so that a test sees answers from one that is older than the window."""
    monkeypatch.setattr(Refresher, "_keep_running", lambda self: None)
