"""Sixteen numbers at a time: explicit vectors for kernels.

Whether the compiler vectorises a plain loop turns on details, and it cannot vectorise one that
also lists some items. These operations always become the widest instructions that the processor
has. Each is written twice: in NumPy, which says what it means and runs when the JIT is off, and as
the LLVM code that kernels get.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from fbeta._base.types import Array

Function = TypeVar("Function", bound=Callable[..., Any])
# `LANES` float64 numbers, with arithmetic and comparisons; or as many booleans, with & and |.
Lanes: TypeAlias = Any
Mask: TypeAlias = Any

LANES = 16

_INDEX = ir.IntType(32)
_WORD = ir.IntType(64)
_CACHE_LINE = 64


class _Values(np.ndarray):  # type: ignore[type-arg]
    """Lanes are values, as numbers are: ``a += b`` makes new ones."""

    __iadd__ = np.ndarray.__add__
    __isub__ = np.ndarray.__sub__
    __imul__ = np.ndarray.__mul__
    __itruediv__ = np.ndarray.__truediv__  # type: ignore[assignment]


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: str) -> None:
        self.element = element
        super().__init__(f"lanes({element})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: object, vector: _VectorType) -> None:
        element = ir.IntType(1) if vector.element == "bool" else ir.DoubleType()
        super().__init__(manager, vector, _vector_of(element))


_LANES = _VectorType("float64")
_MASK = _VectorType("bool")


class _Code:
    """Writes the LLVM code of one operation."""

    def __init__(self, context: Any, builder: Any, kinds: tuple[Any, ...], values: Any) -> None:
        self.context = context
        self.builder = builder
        self.kinds = kinds
        self.values = values

    def lanes(self, argument: int) -> Any:
        """An argument as a vector. A number goes to every lane."""
        if isinstance(self.kinds[argument], _VectorType):
            return self.values[argument]
        return self.broadcast(self.number(argument, types.float64))

    def number(self, argument: int, kind: Any = types.int64) -> Any:
        return self.context.cast(self.builder, self.values[argument], self.kinds[argument], kind)

    def broadcast(self, value: Any) -> Any:
        blank = _vector_of(value.type)(ir.Undefined)
        first = self.builder.insert_element(blank, value, _INDEX(0))
        return self.builder.shuffle_vector(first, blank, _vector_of(_INDEX)(None))

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)

    def place(self) -> tuple[Any, Any]:
        """The address that the first two arguments name, and how many items lie from there on."""
        array = self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0])
        at = self.number(1)
        return self.builder.gep(array.data, [at]), self.builder.sub(array.nitems, at)

    def first_lanes(self, count: Any) -> Any:
        positions = _vector_of(_WORD)(list(range(LANES)))
        return self.builder.icmp_signed("<", positions, self.broadcast(count))

    def fold(self, combine: Callable[[Any, Any], Any]) -> Any:
        """The first argument's lanes, combined in pairs until one is left."""
        vector = self.values[0]
        while (half := vector.type.count // 2) > 0:
            halves = [ir.VectorType(_INDEX, half)(list(range(at, at + half))) for at in (0, half)]
            vector = combine(*[self.builder.shuffle_vector(vector, vector, at) for at in halves])
        return self.builder.extract_element(vector, _INDEX(0))

    def prefer(self, comparison: str, first: Any, second: Any) -> Any:
        is_preferred = self.builder.fcmp_ordered(comparison, first, second)
        return self.builder.select(is_preferred, first, second)


def _vector_of(element: Any) -> Any:
    return ir.VectorType(element, LANES)


def _lowering(emit: Callable[[_Code], Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(_Code(context, builder, signature.args, values))
        return context.get_dummy_value() if result is None else result

    return lower


def _compiles_to(result: Any, emit: Callable[[_Code], Any]) -> Callable[[Function], Function]:
    """Let kernels call a function, whose code `emit` writes."""

    def register(function: Function) -> Function:
        def result_type(*kinds: Any) -> Any:
            arrays = [kind for kind in kinds if isinstance(kind, types.Array)]
            if all(array.ndim == 1 and array.layout == "C" for array in arrays):
                return result(*kinds)
            return None

        result_type.__wrapped__ = function  # type: ignore[attr-defined]
        type_callable(function)(lambda _: result_type)
        lower_builtin(function, types.VarArg(types.Any))(_lowering(emit))
        return function

    return register


def _define_operator(operation: Any, result: Any, emit: Callable[[_Code], Any]) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return result if isinstance(left, _VectorType) or isinstance(right, _VectorType) else None

    type_callable(operation)(lambda _: result_type)
    for operands in (_VectorType, types.Any), (types.Number, _VectorType):
        lower_builtin(operation, *operands)(_lowering(emit))


def _arithmetic(instruction: str, code: _Code) -> Any:
    emit = getattr(code.builder, instruction)
    return emit(code.lanes(0), code.lanes(1), flags=["contract"])


def _comparison(symbol: str, code: _Code) -> Any:
    return code.builder.fcmp_ordered(symbol, code.lanes(0), code.lanes(1))


def _define_operators() -> None:
    for name in ("add", "sub", "mul", "truediv"):
        emit = partial(_arithmetic, "f" + name.removeprefix("true"))
        _define_operator(getattr(operator, name), _LANES, emit)
        _define_operator(getattr(operator, "i" + name), _LANES, emit)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        _define_operator(getattr(operator, name), _MASK, partial(_comparison, symbol))
    _define_operator(operator.and_, _MASK, lambda code: code.builder.and_(*code.values))
    _define_operator(operator.or_, _MASK, lambda code: code.builder.or_(*code.values))


_define_operators()


# Memory. Arrays are contiguous vectors, and nothing beyond their end is touched.


def _emit_load(code: _Code) -> Any:
    builder = code.builder
    address, left = code.place()
    dtype = code.kinds[0].dtype
    stored = _vector_of(code.context.get_data_type(dtype))
    address = builder.bitcast(address, stored.as_pointer())
    widen = builder.fpext if isinstance(dtype, types.Float) else builder.uitofp
    doubles = _vector_of(ir.DoubleType())
    result = cgutils.alloca_once(builder, doubles)
    with builder.if_else(builder.icmp_signed(">=", left, _WORD(LANES)), likely=True) as branches:
        with branches[0]:
            builder.store(widen(builder.load(address, align=1), doubles), result)
        with branches[1]:
            inside = code.first_lanes(left)
            name = f"llvm.masked.load.v{LANES}{stored.element.intrinsic_name}.p0"
            tail = code.call(name, stored, address, _INDEX(1), inside, stored(None))
            builder.store(builder.select(inside, widen(tail, doubles), code.lanes(2)), result)
    return builder.load(result)


@_compiles_to(_LANES, _emit_load)
def load(array: Array, at: int, fill: float) -> Lanes:
    """The floats or booleans from `at` on, and `fill` beyond the array's end."""
    lanes = spread(fill)
    part = array[at : at + LANES]
    lanes[: len(part)] = part
    return lanes


def _emit_store(code: _Code) -> None:
    builder = code.builder
    address, left = code.place()
    stored = _vector_of(code.context.get_data_type(code.kinds[0].dtype))
    address = builder.bitcast(address, stored.as_pointer())
    narrow = builder.zext if code.kinds[2] == _MASK else builder.fptosi
    vector = narrow(code.values[2], stored)
    with builder.if_else(builder.icmp_signed(">=", left, _WORD(LANES)), likely=True) as branches:
        with branches[0]:
            builder.store(vector, address, align=1)
        with branches[1]:
            name = f"llvm.masked.store.v{LANES}{stored.element.intrinsic_name}.p0"
            code.call(name, ir.VoidType(), vector, address, _INDEX(1), code.first_lanes(left))


@_compiles_to(types.none, _emit_store)
def store(array: Array, at: int, lanes: Lanes | Mask) -> None:
    """Write a mask to booleans, or the whole parts of lanes to integers, as far as they fit."""
    part = array[at : at + LANES]
    part[:] = lanes[: len(part)]


def _emit_prefetch(code: _Code) -> None:
    start = code.builder.bitcast(code.place()[0], cgutils.voidptr_t)
    size = LANES * code.context.get_abi_sizeof(code.context.get_data_type(code.kinds[0].dtype))
    to_read_into_level_two = _INDEX(0), _INDEX(2), _INDEX(1)
    for offset in range(0, size, _CACHE_LINE):
        line = code.builder.gep(start, [_WORD(offset)])
        code.call("llvm.prefetch.p0", ir.VoidType(), line, *to_read_into_level_two)


@_compiles_to(types.none, _emit_prefetch)
def prefetch(array: Array, at: int) -> None:
    """Hint that the lanes at `at` will be loaded soon. They may lie beyond the array."""


# Lane by lane. A number stands for lanes that all hold it.


@_compiles_to(_LANES, lambda code: code.lanes(0))
def spread(value: float) -> Lanes:
    """The value in every lane."""
    return np.full(LANES, value, np.float64).view(_Values)


@_compiles_to(_LANES, lambda code: code.builder.select(*map(code.lanes, range(3))))
def where(mask: Mask, if_set: Lanes, otherwise: Lanes) -> Lanes:
    """As NumPy's."""
    return np.where(mask, if_set, otherwise).astype(np.float64).view(_Values)


@_compiles_to(_LANES, lambda code: code.prefer(">", code.lanes(0), code.lanes(1)))
def maximum(first: Lanes, second: Lanes) -> Lanes:
    """The greater; or the second, if either is NaN."""
    return where(first > second, first, second)


@_compiles_to(_LANES, lambda code: code.prefer("<", code.lanes(0), code.lanes(1)))
def minimum(first: Lanes, second: Lanes) -> Lanes:
    """The less; or the second, if either is NaN."""
    return where(first < second, first, second)


def _emit_power_of_two(code: _Code) -> Any:
    builder = code.builder
    # Beside 2 ** 52, a number is rounded to a whole one, which stands in the lowest bits.
    biased = builder.fadd(code.values[0], code.broadcast(ir.DoubleType()(2.0**52 + 1023)))
    exponents = builder.shl(builder.bitcast(biased, _vector_of(_WORD)), code.broadcast(_WORD(52)))
    return builder.bitcast(exponents, biased.type)


@_compiles_to(_LANES, _emit_power_of_two)
def power_of_two(exponents: Lanes) -> Lanes:
    """For whole exponents from -1022 to 1023."""
    return np.exp2(exponents)


# Across the lanes.


@_compiles_to(types.float64, lambda code: code.fold(code.builder.fadd))
def total(lanes: Lanes) -> float:
    """Their sum."""
    return float(np.asarray(lanes).sum())


@_compiles_to(types.float64, lambda code: code.fold(partial(code.prefer, ">")))
def highest(lanes: Lanes) -> float:
    """The greatest of lanes that hold no NaN."""
    return float(np.asarray(lanes).max())


@_compiles_to(types.float64, lambda code: code.fold(partial(code.prefer, "<")))
def lowest(lanes: Lanes) -> float:
    """The least of lanes that hold no NaN."""
    return float(np.asarray(lanes).min())


def _emit_bits(code: _Code) -> Any:
    return code.builder.zext(code.builder.bitcast(code.values[0], ir.IntType(LANES)), _WORD)


@_compiles_to(types.int64, _emit_bits)
def bits(mask: Mask) -> int:
    """A word with a bit for each lane, the first lane's lowest."""
    return sum(1 << int(lane) for lane in np.flatnonzero(mask))


@_compiles_to(types.int64, lambda code: code.builder.ctpop(code.number(0)))
def bit_count(word: int) -> int:
    """How many bits are set."""
    return word.bit_count()


@_compiles_to(types.int64, lambda code: code.builder.cttz(code.number(0), cgutils.true_bit))
def first_bit(word: int) -> int:
    """The position of the lowest set bit. ``word &= word - 1`` clears it."""
    return (word & -word).bit_length() - 1
