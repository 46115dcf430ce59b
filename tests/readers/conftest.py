import pytest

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
