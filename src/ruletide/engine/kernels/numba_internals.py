"""Every use of numba's private API, and so the one file to check against a new numba release.

- `JIT_OPTIONS` turns off reference counting, which kernels don't need as they never allocate.
- A compiler pass makes indices unsigned. Otherwise numba tests each one for being negative, or the
  kernels would need a cast at every access. Only constant indices and slices count from the end.
- `enable_cache` guards numba's disk cache against damaged files and concurrent writers.
"""

from __future__ import annotations

import logging
import pickle
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from numba import types
from numba.core import caching, compiler, compiler_machinery, ir, ir_utils, untyped_passes
from numba.extending import intrinsic


def enable_cache(dispatcher: Any) -> None:
    """Cache a compiled function on disk, and compile it again if its entry can't be trusted."""
    with suppress(RuntimeError):  # no folder at all is writable
        dispatcher._cache = disk = caching.FunctionCache(dispatcher.py_func)
        stamp = disk._impl.locator.get_source_stamp()
        disk._cache_file = _CheckedCacheFile(disk.cache_path, disk._impl.filename_base, stamp)


class _CheckedCacheFile(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Stores each entry with its key and a checksum, and treats a mismatch as a cache miss.

    The key is needed because two processes that compile different signatures at once choose the
    same name for the data file. The index of one can then point to the machine code of the other.
    """

    def save(self, key: object, data: object) -> None:
        entry = self._dump((key, data))
        with suppress(OSError):  # on a full disk, the next process compiles again
            super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: object) -> object:
        with suppress(Exception):  # a damaged pickle can raise anything
            checksum, entry = super().load(key)
            if zlib.crc32(entry) == checksum:
                stored_key, data = pickle.loads(entry)
                return data if stored_key == key else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


def _unsigned_type(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.Tuple([_unsigned_type(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


@intrinsic  # type: ignore[untyped-decorator]
def _unsigned(typing_context: Any, index: Any) -> Any:
    """Cast an index, or each int in a tuple of indices, to unsigned."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], index, signature.return_type)

    return _unsigned_type(index)(index), emit


def _with_unsigned_indices(block: Any) -> Iterator[Any]:
    """Yield a block's statements, with a call of `_unsigned` before each subscript."""
    for statement in block.body:
        access: Any = statement.value if isinstance(statement, ir.Assign) else statement
        if isinstance(access, ir.SetItem) or getattr(access, "op", None) == "getitem":
            loc = statement.loc
            cast, index = (block.scope.redefine(name, loc) for name in ("$cast", "$index"))
            yield ir.Assign(ir.Global("_unsigned", _unsigned, loc), cast, loc)
            yield ir.Assign(ir.Expr.call(cast, [access.index], (), loc), index, loc)
            access.index = index
        yield statement


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndexPass(compiler_machinery.FunctionPass):  # type: ignore[misc]
    """Makes every index in a function unsigned."""

    _name = "ruletide_unsigned_indices"

    def __init__(self) -> None:  # abstract in the base class
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            block.body = list(_with_unsigned_indices(block))
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


class _KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """numba's usual pipeline, with `_UnsignedIndexPass` before type inference."""

    def define_pipelines(self) -> list[Any]:
        _log_first_compilation()
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndexPass, untyped_passes.ReconstructSSA)
        passes.finalize()
        return [passes]


@cache
def _log_first_compilation() -> None:
    """Explain the pause of a first run, once in a process."""
    logging.getLogger("ruletide").warning(
        "ruletide is compiling kernels, which takes some seconds. Later runs reuse them."
    )


JIT_OPTIONS = {"_nrt": False, "pipeline_class": _KernelCompiler, "error_model": "numpy"}
