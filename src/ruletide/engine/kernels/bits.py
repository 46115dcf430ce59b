"""Machine instructions that numba has no name for. A word is an int64.

Each function's decorator has its LLVM code. Its Python body runs only with `NUMBA_DISABLE_JIT=1`.
"""

from __future__ import annotations

from collections.abc import Callable
from ctypes import c_int64
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.cgutils import create_struct_proxy
from numba.extending import intrinsic

from ruletide.engine.kernels.jit import F
from ruletide.model.arrays import Bytes

_WORD = ir.IntType(64)
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def _intrinsic(define: Callable[..., Any]) -> Callable[[F], F]:
    return lambda python_body: python_body if config.DISABLE_JIT else intrinsic(define)


def _word_intrinsic(emit: Callable[..., Any]) -> Callable[[F], F]:
    """Compile a function from word to word as the instructions of `emit(builder, word)`."""

    def define(typing_context: Any, word: Any) -> Any:
        return types.int64(types.int64), lambda _, builder, __, args: emit(builder, *args)

    return _intrinsic(define)


def _cell_intrinsic(emit: Callable[..., Any], result_type: Any) -> Callable[[F], F]:
    """Compile a function of an array and an index as `emit(builder, address of that cell)`."""

    def define(typing_context: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            data = create_struct_proxy(array)(context, builder, args[0]).data
            return emit(builder, builder.bitcast(builder.gep(data, [args[1]]), _WORD.as_pointer()))

        return result_type(array, types.int64), generate

    return _intrinsic(define)


def _emit_hash_word(builder: Any, word: Any) -> Any:
    for _ in range(2):
        word = builder.mul(word, _WORD(_GOLDEN_RATIO))
        word = builder.xor(word, builder.lshr(word, _WORD(32)))
    return word


def _emit_prefetch(builder: Any, address: Any) -> None:
    arguments = [address, *map(ir.IntType(32), (0, 3, 1))]  # for reading, all cache levels, data
    signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature), arguments)


@_word_intrinsic(lambda builder, word: builder.ctpop(word))
def popcount(word: int) -> int:
    """Return the number of set bits in a word."""
    return (word % 2**64).bit_count()


@_word_intrinsic(lambda builder, word: builder.cttz(word, ir.IntType(1)(0)))
def lowest_bit(word: int) -> int:
    """Return the position of a word's lowest set bit, or 64 if it has none."""
    return popcount(~word & (word - 1))


@_word_intrinsic(lambda builder, word: builder.sub(_WORD(63), builder.ctlz(word, ir.IntType(1)(0))))
def highest_bit(word: int) -> int:
    """Return the position of a word's highest set bit, or -1 if it has none."""
    return (word % 2**64).bit_length() - 1


@_word_intrinsic(_emit_hash_word)
def hash_word(word: int) -> int:
    """Return a hash in which every bit depends on all the bits of the word."""
    for _ in range(2):
        word = word * _GOLDEN_RATIO % 2**64
        word ^= word >> 32
    return c_int64(word).value


@_word_intrinsic(lambda builder, word: builder.bswap(builder.mul(word, _WORD(_GOLDEN_RATIO))))
def hash_combine(word: int) -> int:
    """Return a hash that is quicker than `hash_word`, for keys that no user chooses.

    It is one multiplication, with the bytes reversed so that the best-mixed bits are the low ones.
    """
    return int.from_bytes((word * _GOLDEN_RATIO % 2**64).to_bytes(8), "little", signed=True)


@_cell_intrinsic(_emit_prefetch, types.void)
def prefetch(array: Any, index: int) -> None:
    """Start loading a cell into the processor's cache. The index is into the flattened array."""


@_cell_intrinsic(lambda builder, address: builder.load(address, align=1), types.int64)
def read_word(data: Bytes, offset: int) -> int:
    """Return the eight bytes at an offset, aligned or not, as a word."""
    return int.from_bytes(data[offset : offset + 8].tobytes(), "little", signed=True)
