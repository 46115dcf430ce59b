"""In a kernel no index counts from the end, unless it is a constant or a slice.

numba tests every signed index for that, which is about a quarter of these kernels' time. This
compiler pass makes the indices unsigned, so that the kernels needn't be strewn with casts.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from numba import types
from numba.core import compiler, compiler_machinery, ir, ir_utils, untyped_passes
from numba.extending import intrinsic


def _unsigned_type(index: Any) -> Any:
    if isinstance(index, types.BaseTuple):
        return types.Tuple([_unsigned_type(part) for part in index])
    return types.uintp if isinstance(index, types.Integer) else index


def _type_unsigned(context: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], index, signature.return_type)

    return _unsigned_type(index)(index), emit


_unsigned = intrinsic(_type_unsigned)


def _rewritten(block: Any) -> Iterator[Any]:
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
class _UnsignIndices(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "ruletide_unsign_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            block.body = list(_rewritten(block))
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        return True


class UnsignedIndexing(compiler.CompilerBase):  # type: ignore[misc]
    """numba's usual pipeline, with that pass before the types are inferred."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignIndices, untyped_passes.ReconstructSSA)
        passes.finalize()
        return [passes]
