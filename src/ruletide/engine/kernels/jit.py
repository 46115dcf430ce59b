"""The decorators that make kernels: functions compiled on first call, and cached on disk.

With `NUMBA_DISABLE_JIT=1` kernels run as plain Python, for a debugger or for coverage.
"""

from __future__ import annotations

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
        function.__qualname__ += f"_{_fingerprint(path, package):08x}"
        enable_cache(compiled)
    return cast(F, compiled)


def inline_kernel(function: F) -> F:
    """Let kernels call a function, and inline it into them. For other callers it stays Python."""
    return cast(F, register_jitable(forceinline=True, **JIT_OPTIONS)(function))


@cache
def _fingerprint(path: str, package: str | None) -> int:
    """Return a checksum of a source file and of those that it imports, directly or not."""
    checksums, pending = {}, [(path, package)]
    for file in pending:
        if file not in checksums:
            checksums[file], imported = _scan_source(*file)
            pending += imported
    return zlib.crc32(repr([*checksums.values()]).encode())


@cache
def _scan_source(path: str, package: str | None) -> tuple[int, list[tuple[str, str | None]]]:
    """Return a file's checksum, and the path and package of the modules that it imports.

    Only unindented imports count, and only those from ruletide, from the file's own top-level
    package, or from beside that. A regular expression finds them, as parsing would slow start-up.
    """
    source, imported = Path(path).read_bytes(), []
    packages = package.split(".") if package else []
    followed, folder = ["ruletide", *packages[:1]], Path(path).parents[len(packages)]
    for origin, targets in _IMPORT.findall(re.sub("#.*", "", source.decode(errors="replace"))):
        origin = resolve_name(origin, package)
        for name in origin, *(f"{origin}.{each}" for each in re.findall(r"[\w.]+", targets)):
            module = sys.modules.get(name := name.lstrip("."))
            file = getattr(module, "__file__", None)
            if file and (name.partition(".")[0] in followed or Path(file).parent == folder):
                imported.append((file, getattr(module, "__package__", None)))
    return zlib.crc32(source), imported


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
