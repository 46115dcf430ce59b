"""Stale, damaged or mixed-up cache files cost a compilation, and nothing else."""

import os
import runpy
import subprocess
import sys

import numba
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

SOURCE = """
from ruletide.algorithm_api import kernel

@kernel
def double(values):
    return 2 * values[0]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Defines the kernel afresh, as a new process would."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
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


IMPORT_STYLES = """
import sibling, plugin.early
from plugin import (
    as_module,  # (a comment)
    as_second_module,
)
from plugin.absolute import absolute
from ruletide import algorithm_api as api
from .relative import relative

@api.kernel
def digits():
    return absolute(), as_module.value(), as_second_module.value(), relative(), sibling.value()
"""


@pytest.mark.slow
def test_a_plugins_kernel_is_cached_until_a_file_that_it_imports_changes(tmp_path):
    def write(path, name, value, header=""):
        inline = "from ruletide.algorithm_api import inline_kernel\n@inline_kernel"
        (tmp_path / path).write_text(f"{header}\n{inline}\ndef {name}():\n    return {value}\n")

    def run():
        script = "from plugin.main import digits; print(*digits(), len(digits.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", script]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        *values, n_hits = map(int, done.stdout.split())
        assert (b"compiling" in done.stderr) == (not n_hits)
        return values, n_hits

    (tmp_path / "plugin").mkdir()
    (tmp_path / "plugin/__init__.py").write_text("from plugin import main")
    (tmp_path / "plugin/main.py").write_text(IMPORT_STYLES)
    # The constant is two imports away from the kernel, in a module that is part of a cycle.
    (tmp_path / "plugin/constants.py").write_text("import plugin.absolute\nVALUE = 0")
    # This kernel is defined while main.py has yet to import the other modules.
    (tmp_path / "plugin/early.py").write_text(f"import plugin\n{SOURCE}")
    write("plugin/absolute.py", "absolute", "VALUE", "from plugin.constants import VALUE")
    files = {
        "plugin/as_module.py": "value",
        "plugin/as_second_module.py": "value",
        "plugin/relative.py": "relative",
        "sibling.py": "value",
    }
    for path, name in files.items():
        write(path, name, 0)
    assert run() == ([0, 0, 0, 0, 0], 0)
    assert run() == ([0, 0, 0, 0, 0], 1)
    (tmp_path / "plugin/constants.py").write_text("import plugin.absolute\nVALUE = 1")
    assert run() == ([1, 0, 0, 0, 0], 0)
    for n_changed, (path, name) in enumerate(files.items(), 2):
        write(path, name, 1)
        assert run() == ([1] * n_changed + [0] * (5 - n_changed), 0)


def test_a_kernel_that_has_no_file_is_compiled_without_a_cache():
    exec(SOURCE, names := {"__name__": __name__})
    assert names["double"](np.array([3])) == 6
    assert names["double"].stats.cache_path is None
