import re
from contextlib import contextmanager

import pytest

from ruletide import InputError
from ruletide.cli.terminal import option_flags, with_flags
from ruletide.ingest.options import ReadOptions
from ruletide.ingest.reader import read


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, exactly as given."""

    def save(content, name="sales.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read_text(save):
    return lambda content, name="sales.csv", **options: read(save(content, name), **options)


@pytest.fixture
def as_flags(monkeypatch):
    """Render a message or an error as `ruletide mine` does."""
    for name in ReadOptions.__struct_fields__:
        monkeypatch.setitem(option_flags, name, f"--{name.replace('_', '-')}")
    return with_flags


@pytest.fixture
def refused(as_flags):
    """Like `pytest.raises(InputError, match=...)`, but for the command line's spelling."""

    @contextmanager
    def refused(match):
        with pytest.raises(InputError) as raised:
            yield
        assert re.search(match, as_flags(raised.value))

    return refused
