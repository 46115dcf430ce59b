"""Damaged or mixed-up cache files cost a compilation, and nothing else."""

import runpy

import numba
import numpy as np
import pytest

SOURCE = """
from ruletide.engine.kernels.jit import kernel

@kernel
def double(values):
    return 2 * values[0]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Defines the kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("ruletide.engine.kernels.jit._fingerprint", lambda module: 0)
    (tmp_path / "doubling.py").write_text(SOURCE)
    return lambda: runpy.run_path(str(tmp_path / "doubling.py"), run_name=__name__)["double"]


def zeroed_within(content):
    return content[: len(content) // 3] + bytes(200) + content[len(content) // 3 + 200 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-40], zeroed_within])
def test_a_damaged_file_is_written_again(load, tmp_path, suffix, damage):
    assert load()(np.array([3])) == 6
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    for n_hits in 0, 1:
        double = load()
        assert double(np.array([3])) == 6
        assert sum(double.stats.cache_hits.values()) == n_hits


def test_two_processes_that_chose_one_file_name_for_different_signatures(load, tmp_path):
    load()(np.array([3]))
    (index,) = tmp_path.rglob("*.nbi")
    written_last = index.read_bytes()
    index.unlink()  # the other process looked before it was there
    load()(np.array([1.5]))
    index.write_bytes(written_last)
    assert len([*tmp_path.rglob("*.nbc")]) == 1
    assert load()(np.array([3])) == 6
