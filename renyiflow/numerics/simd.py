"""Sixteen numbers as one value, for Numba kernels.

Numba's vectoriser gives up on short loops and on `exp`. These are LLVM's own vectors, which it maps
to whatever the processor has: one AVX-512 register, two of AVX2 or four of NEON. Operators work
lane by lane. A scalar operand takes the vector's type, so a constant never widens float32.
Loads and stores check no bounds: callers pad their arrays by `LANES`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.core.errors import TypingError
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
HAS_LOOKUP = "+avx512f" in _FEATURES.split(",")

Vector = Any  # exists only inside compiled code
Lowering = tuple[Any, Callable[..., Any]]  # a Numba signature, and what emits its code
primitive: Callable[[Callable[..., Lowering]], Callable[..., Any]] = intrinsic

_INDEX = ir.IntType(32)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int = LANES) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype}, {lanes})")

    def of(self, dtype: Any) -> "VectorType":
        return VectorType(dtype, self.lanes)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.lanes))


def shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(lanes))


def _broadcast(context: Any, builder: Any, value: Any, source: Any, vector: VectorType) -> Any:
    if source == vector:
        return value
    blank = context.get_value_type(vector)(ir.Undefined)
    scalar = context.cast(builder, value, source, vector.dtype)
    return shuffle(
        builder, builder.insert_element(blank, scalar, _INDEX(0)), blank, [0] * vector.lanes
    )


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Lower `emit(builder, *vectors)`, with scalar arguments broadcast."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = next((each for each in signature.args if isinstance(each, VectorType)), None)
        pairs, like = zip(values, signature.args, strict=True), vector or signature.return_type
        return emit(builder, *(_broadcast(context, builder, *pair, like) for pair in pairs))

    return lower


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    prototype = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), vectors)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        lane = vectors[0].type.element.intrinsic_name
        return _call(builder, f"llvm.{name}.v{vectors[0].type.count}{lane}", *vectors)

    return emit


def choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _define(function: Any, emit: Callable[..., Any], gives_mask: bool = False) -> None:
    """Teach a function of two arguments to take vectors."""

    def result_type(left: Any, right: Any) -> VectorType | None:
        vectors = {each for each in (left, right) if isinstance(each, VectorType)}
        if len(vectors) != 1:
            return None
        return vectors.pop().of(types.boolean) if gives_mask else vectors.pop()

    type_callable(function)(lambda _: result_type)
    for pair in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
        lower_builtin(function, *pair)(_lanewise(emit))


def _add(builder: Any, left: Any, right: Any) -> Any:
    return (builder.add if isinstance(left.type.element, ir.IntType) else builder.fadd)(left, right)


# Arithmetic is never contracted, so the same input gives the same bits wherever it is inlined.
_define(operator.add, _add)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(operator.lt, lambda builder, a, b: builder.fcmp_ordered("<", a, b), gives_mask=True)
_define(operator.gt, lambda builder, a, b: builder.fcmp_ordered(">", a, b), gives_mask=True)
type_callable(operator.neg)(lambda _: lambda each: each if isinstance(each, VectorType) else None)
lower_builtin(operator.neg, VectorType)(_lanewise(ir.IRBuilder.fneg))


@primitive
def fma(_: Any, left: Any, right: Any, addend: Any) -> Lowering:
    """left * right + addend, in one instruction where the processor has it."""
    return left(left, right, addend), _lanewise(_llvm("fmuladd"))


@primitive
def maximum(_: Any, left: Any, right: Any) -> Lowering:
    return left(left, right), _lanewise(choice(">"))


@primitive
def minimum(_: Any, left: Any, right: Any) -> Lowering:
    return left(left, right), _lanewise(choice("<"))


@primitive
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Lowering:
    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.select(
            *values[:2], _broadcast(context, builder, values[2], otherwise, chosen)
        )

    return chosen(mask, chosen, otherwise), lower


@primitive
def count(_: Any, mask: Any) -> Lowering:
    """How many lanes of a comparison are true."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], ir.IntType(mask.lanes))
        return builder.zext(builder.ctpop(bits), ir.IntType(64))

    return types.int64(mask), lower


@primitive
def zeros_like(_: Any, vector: Any) -> Lowering:
    return vector(vector), lambda context, *_: context.get_value_type(vector)(None)


def _unary(name: str) -> Callable[..., Any]:
    return primitive(lambda _, vector: (vector(vector), _lanewise(_llvm(name))))


sqrt, floor, rint, magnitude = map(_unary, ("sqrt", "floor", "rint", "fabs"))


@primitive
def splat(_: Any, scalar: Any) -> Lowering:
    """The same number in every lane."""
    return VectorType(scalar)(scalar), _lanewise(lambda _, vector: vector)


def _address(
    context: Any, builder: Any, array_type: Any, lanes: int, array: Any, index: Any
) -> Any:
    assert array_type.ndim == 1 and array_type.layout == "C"
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    vector = context.get_value_type(VectorType(array_type.dtype, lanes))
    return builder.bitcast(first, vector.as_pointer())


def loader(lanes: int) -> Callable[..., Any]:
    """The primitive for array[index : index + lanes]."""

    def typed(_: Any, array: Any, index: Any) -> Lowering:
        def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, array, lanes, *values), align=1)

        return VectorType(array.dtype, lanes)(array, types.intp), lower

    return primitive(typed)


load = loader(LANES)


@primitive
def store(_: Any, array: Any, index: Any, vector: Any) -> Lowering:
    """The reverse of `load`."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = _address(context, builder, array, vector.lanes, *values[:2])
        builder.store(values[2], address, align=1)

    return types.void(array, types.intp, vector.of(array.dtype)), lower


@primitive
def prefetch(_: Any, array: Any, offset: Any) -> Lowering:
    """Start to fetch the cache line so many bytes into an array. Past its end, it does no harm."""

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.gep(builder.bitcast(data, cgutils.voidptr_t), [values[1]])
        prototype = ir.FunctionType(ir.VoidType(), [address.type, *[_INDEX] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], prototype)
        builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.void(array, types.intp), lower


@primitive
def convert(_: Any, vector: Any, like: Any) -> Lowering:
    """The same values as floats of another width. `like` is that type, or an array of it."""
    result = vector.of(like.dtype)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        widens = like.dtype.bitwidth > vector.dtype.bitwidth
        return (builder.fpext if widens else builder.fptrunc)(
            values[0], context.get_value_type(result)
        )

    return result(vector, like), lower


@primitive
def truncate(_: Any, vector: Any) -> Lowering:
    """Floats to int32, toward zero. On x86 and Arm, anything too negative gives −2^31."""
    result = vector.of(types.int32)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.fptosi(values[0], context.get_value_type(result))

    return result(vector), lower


@primitive
def bitcast(_: Any, vector: Any, dtype: Any) -> Lowering:
    """The same bits as another type of the same width."""
    result = vector.of(dtype.dtype)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(vector, dtype), lower


@primitive
def lane(_: Any, vector: Any, index: Any) -> Lowering:
    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return vector.dtype(vector, types.intp), lower


@primitive
def delay(_: Any, vector: Any, count: Any) -> Lowering:
    """The lanes moved up by a constant count, with zeros coming in below."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        lanes = [vector.lanes + index - count.literal_value for index in range(vector.lanes)]
        return shuffle(builder, values[0].type(None), values[0], lanes)

    if not isinstance(count, types.IntegerLiteral):
        raise TypingError("the count must be a constant")
    return vector(vector, count), lower


@primitive
def lookup(_: Any, low: Any, high: Any, indices: Any) -> Lowering:
    """Entries of a float32 table held in two vectors, by each index's low five bits."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, "llvm.x86.avx512.vpermi2var.ps.512", values[0], values[2], values[1])

    return low(low, high, indices), lower


def fold(builder: Any, vector: Any, combiners: list[Callable[..., Any]]) -> Any:
    """Emit the code that combines a vector's two halves, by each combiner in turn."""
    for combine in combiners:
        half = vector.type.count // 2
        halves = (shuffle(builder, vector, vector, [*range(at, at + half)]) for at in (0, half))
        vector = combine(builder, *halves)
    return builder.extract_element(vector, _INDEX(0))


def _reduction(combine: Callable[..., Any]) -> Callable[..., Any]:
    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return fold(builder, values[0], [combine] * (values[0].type.count.bit_length() - 1))

    return primitive(lambda _, vector: (vector.dtype(vector), lower))


total = _reduction(ir.IRBuilder.fadd)
least, greatest = _reduction(choice("<")), _reduction(choice(">"))


@primitive
def totals_of_pairs(_: Any, vector: Any) -> Lowering:
    """The total of the even lanes, and of the odd ones."""
    result = types.UniTuple(vector.dtype, 2)

    def lower(context: Any, builder: Any, __: Any, values: Any) -> Any:
        sums = values[0]
        while (half := sums.type.count // 2) > 1:
            halves = (shuffle(builder, sums, sums, [*range(at, at + half)]) for at in (0, half))
            sums = builder.fadd(*halves)
        both = [builder.extract_element(sums, _INDEX(at)) for at in (0, 1)]
        return context.make_tuple(builder, result, both)

    return result(vector), lower


@primitive
def reverse(_: Any, vector: Any) -> Lowering:
    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return shuffle(builder, values[0], values[0], list(range(LANES))[::-1])

    return vector(vector), lower


@primitive
def swap_pairs(_: Any, vector: Any) -> Lowering:
    """Each even lane changes places with the odd one after it, as I with Q."""

    def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return shuffle(builder, values[0], values[0], [lane ^ 1 for lane in range(vector.lanes)])

    return vector(vector), lower


@primitive
def interleave(_: Any, first: Any, second: Any, run: Any) -> Lowering:
    """Runs of 1, 2, 4 or 8 lanes from each vector in turn, as two vectors.

    The compiler keeps only the one shuffle if it can see that `run` is a constant.
    """
    lanes, pair = first.lanes, types.UniTuple(first, 2)

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        halves = [values[0], values[0]]
        for size in 1, 2, 4, 8:
            order = [
                at // (2 * size) * size + at % size + at // size % 2 * lanes
                for at in range(2 * lanes)
            ]
            is_chosen = builder.icmp_signed("==", values[2], values[2].type(size))
            for half in range(2):
                mixed = shuffle(builder, values[0], values[1], order[half * lanes :][:lanes])
                halves[half] = builder.select(is_chosen, mixed, halves[half])
        return context.make_tuple(builder, pair, halves)

    return pair(first, second, types.intp), lower
