"""Single instructions that numba has no name for. Words are int64 throughout."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ruletide.model.arrays import Bytes

_WORD = ir.IntType(64)
_GOLDEN = 0x9E3779B97F4A7C15


def _on_words(emit: Callable[..., Any]) -> Callable[[int], int]:
    """An intrinsic from word to word, given the LLVM instructions for it."""

    def typed(context: Any, word: Any) -> Any:
        return types.int64(types.int64), lambda _, builder, __, args: emit(builder, *args)

    return intrinsic(typed)  # type: ignore[no-any-return]


def _emit_stir(builder: Any, word: Any) -> Any:
    return builder.bswap(builder.mul(word, _WORD(_GOLDEN)))


def _emit_scramble(builder: Any, word: Any) -> Any:
    for _ in range(2):
        word = builder.mul(word, _WORD(_GOLDEN))
        word = builder.xor(word, builder.lshr(word, _WORD(32)))
    return word


def _type_read_word(context: Any, data: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = context.make_array(data)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(start, [args[1]]), _WORD.as_pointer())
        return builder.load(address, align=1)

    return types.int64(data, types.int64), emit


def _type_prefetch(context: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(start, [args[1]]), ir.IntType(8).as_pointer())
        arguments = [address, *map(ir.IntType(32), (0, 3, 1))]  # to read, and keep, as data
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), arguments)

    return types.void(array, types.int64), emit


popcount = _on_words(lambda builder, word: builder.ctpop(word))
lowest_bit = _on_words(lambda builder, word: builder.cttz(word, ir.IntType(1)(0)))
highest_bit = _on_words(
    lambda builder, word: builder.sub(_WORD(63), builder.ctlz(word, ir.IntType(1)(0)))
)
#: A hash whose every bit depends on all of the word's.
hash_word = _on_words(_emit_scramble)
#: A quicker one, for keys that no user chooses: the product's best bits, turned to the low end.
hash_combine = _on_words(_emit_stir)
#: Start fetching an array's cell from memory, so that it is there when it is wanted.
prefetch: Callable[[Any, int], None] = intrinsic(_type_prefetch)
#: The eight bytes from an offset, aligned or not.
read_word: Callable[[Bytes, int], int] = intrinsic(_type_read_word)
