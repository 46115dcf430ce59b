"""The decorators that make kernels: functions compiled on first call, and cached on disk.

With `NUMBA_DISABLE_JIT=1` kernels run as plain Python, for a debugger or for coverage.
"""

from __future__ import annotations

import os
import re
import sys
import zlib
from collections.abc import Callable
from ctypes import c_int64
from functools import cache, wraps
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

from ruletide.engine.kernels.numba_internals import JIT_OPTIONS, enable_cache

F = TypeVar("F", bound=Callable[..., Any])

_IMPORT = re.compile(r"^(?:from +([\w.]+) +)?import +(\([^)]*|.*)", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL, and must not allocate."""
    if numba.config.DISABLE_JIT:
        return _interpreted(function)
    compiled = numba.njit(nogil=True, **JIT_OPTIONS)(function)
    path, package = function.__globals__.get("__file__"), function.__globals__.get("__package__")
    if path and Path(path).is_file():
        # numba's cache looks only at the kernel's own file, so it would keep inlined code that has
        # changed in another. It files entries by name, so the name gets those files' checksum.
        function.__qualname__ += f"_{_fingerprint(path, package or ''):08x}"
        enable_cache(compiled)
    return cast(F, compiled)


def inline_kernel(function: F) -> F:
    """Let kernels call a function, and inline it into them. For other callers it stays Python."""
    return cast(F, register_jitable(forceinline=True, **JIT_OPTIONS)(function))


@cache
def _fingerprint(path: str, package: str) -> int:
    """Return a checksum of a source file and of those that it imports, directly or not.

    It follows imports from ruletide, from the file's own top-level package, and from beside that.
    """
    followed = "ruletide", package.partition(".")[0]
    root = Path(path).parents[package.count(".") + bool(package)]
    checksums, pending = {}, {path: package}
    while pending:
        path, package = pending.popitem()
        checksums[path], names = _scan_source(path, package)
        for name in names & sys.modules.keys():
            file = getattr(sys.modules[name], "__file__", None)
            is_followed = name.partition(".")[0] in followed or file == f"{root}{os.sep}{name}.py"
            if file and is_followed and file not in checksums:
                pending[file] = sys.modules[name].__package__ or ""
    return zlib.crc32(repr(sorted(checksums.values())).encode())


@cache
def _scan_source(path: str, package: str) -> tuple[int, set[str]]:
    """Return a file's checksum, and the full names in its unindented imports.

    A regular expression finds them, since parsing the file would slow start-up.
    """
    source, names = Path(path).read_bytes(), set()
    for origin, targets in _IMPORT.findall(re.sub("#.*", "", source.decode(errors="replace"))):
        names.add(origin := resolve_name(origin, package))
        names |= {f"{origin}.{name}".lstrip(".") for name in re.findall(r"[\w.]+", targets)}
    return zlib.crc32(source), names


class _IntArray(np.ndarray[Any, Any]):
    """An array that gives its cells as Python ints, and wraps those that it stores to 64 bits.

    numba widens every int to 64 bits and lets it wrap. NumPy's scalars would instead keep the
    array's type, so that `int32 << 32` is 0, and would refuse a mask such as `1 << 63`.
    """

    def __getitem__(self, index: Any) -> Any:
        return _as_kernel_value(super().__getitem__(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        super().__setitem__(index, c_int64(value).value if isinstance(value, int) else value)


def _as_kernel_value(value: Any) -> Any:
    """Convert the ints and int arrays in a value, so that Python computes as numba would."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_as_kernel_value, value))
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu":
        return value.view(_IntArray)
    return int(value) if isinstance(value, np.integer) else value


def _interpreted(function: F) -> F:
    """Wrap a kernel so that it gives the same results without being compiled."""

    @wraps(function)
    @np.errstate(all="ignore")
    def run(*arguments: Any) -> Any:
        return function(*_as_kernel_value(arguments))

    return cast(F, run)
