"""Compile on first call, and cache on disk."""

from __future__ import annotations

import logging
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from ruletide.engine.kernels.cache import CheckedCache
from ruletide.engine.kernels.indexing import UnsignedIndexing

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
    "pipeline_class": UnsignedIndexing,
}
_OWN_IMPORT = re.compile(rb"^from (ruletide\.[\w.]+) import", re.MULTILINE)


def kernel(function: F) -> F:
    """A compiled function that Python calls. It releases the GIL."""
    # numba's cache looks only at the kernel's own file, and so would keep the code of a step that
    # has changed in another. It files entries by name, so the name vouches for those files too.
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder at all is writable
        compiled._cache = CheckedCache(function)
    return cast(F, compiled)


def inline_kernel(function: F) -> F:
    """A part of a kernel, inlined into it. Python can't call it."""
    return cast(F, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


@cache
def _fingerprint(module: str) -> int:
    """A checksum of a module's source, and of all that it imports from ruletide."""
    source = Path(str(sys.modules[module].__file__)).read_bytes()
    imported = [_fingerprint(name.decode()) for name in _OWN_IMPORT.findall(source)]
    return zlib.crc32(source + repr(imported).encode())


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause of a first run, once."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("ruletide."):
            self.said = True
            logging.getLogger("ruletide").warning(
                "ruletide is compiling kernels, which takes some seconds. Later runs reuse them."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
