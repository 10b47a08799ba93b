"""The LLVM code of the operations in `lanes.py`. Importing this module teaches it to Numba."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import VarArg
from numba.extending import lower_builtin, models, register_model, type_callable

from fbeta._core import lanes
from fbeta._core.lanes import LANES

_INDEX = ir.IntType(32)
_WORD = ir.IntType(64)
_CACHE_LINE = 64


class _VectorType(types.Type):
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

    def vector(self, argument: int) -> Any:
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

    def widen(self, stored: Any, dtype: Any) -> Any:
        """Floats, unsigned integers or booleans as they lie in memory, in float64."""
        doubles = _vector_of(ir.DoubleType())
        if isinstance(dtype, types.Float):
            return self.builder.fpext(stored, doubles)
        if isinstance(dtype, types.Boolean):  # Any byte but 0 is True. Pillow's is 255.
            stored = self.builder.icmp_unsigned("!=", stored, stored.type(None))
        return self.builder.uitofp(stored, doubles)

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


def _define_function(function: Any, result: Any, emit: Callable[[_Code], Any]) -> None:
    def result_type(*kinds: Any) -> Any:
        arrays = [kind for kind in kinds if isinstance(kind, types.Array)]
        return result if all(array.ndim == 1 and array.layout == "C" for array in arrays) else None

    result_type.__wrapped__ = function  # type: ignore[attr-defined]  # Numba reads its signature.
    type_callable(function)(lambda _: result_type)
    lower_builtin(function, VarArg(types.Any))(_lowering(emit))


def _define_operator(operation: Any, result: Any, emit: Callable[[_Code], Any]) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return result if isinstance(left, _VectorType) or isinstance(right, _VectorType) else None

    type_callable(operation)(lambda _: result_type)
    for operands in (_VectorType, types.Any), (types.Number, _VectorType):
        lower_builtin(operation, *operands)(_lowering(emit))


def _arithmetic(instruction: str, code: _Code) -> Any:
    emit = getattr(code.builder, instruction)
    return emit(code.vector(0), code.vector(1), flags=["contract"])


def _comparison(symbol: str, code: _Code) -> Any:
    return code.builder.fcmp_ordered(symbol, code.vector(0), code.vector(1))


def _define_operators() -> None:
    for name in ("add", "sub", "mul", "truediv"):
        emit = partial(_arithmetic, "f" + name.removeprefix("true"))
        _define_operator(getattr(operator, name), _LANES, emit)
        _define_operator(getattr(operator, "i" + name), _LANES, emit)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        _define_operator(getattr(operator, name), _MASK, partial(_comparison, symbol))
    _define_operator(operator.and_, _MASK, lambda code: code.builder.and_(*code.values))
    _define_operator(operator.or_, _MASK, lambda code: code.builder.or_(*code.values))


def _emit_load(code: _Code) -> Any:
    builder = code.builder
    address, left = code.place()
    dtype = code.kinds[0].dtype
    stored = _vector_of(code.context.get_data_type(dtype))
    address = builder.bitcast(address, stored.as_pointer())
    result = cgutils.alloca_once(builder, _vector_of(ir.DoubleType()))
    with builder.if_else(builder.icmp_signed(">=", left, _WORD(LANES)), likely=True) as branches:
        with branches[0]:
            builder.store(code.widen(builder.load(address, align=1), dtype), result)
        with branches[1]:
            inside = code.first_lanes(left)
            name = f"llvm.masked.load.v{LANES}{stored.element.intrinsic_name}.p0"
            tail = code.call(name, stored, address, _INDEX(1), inside, stored(None))
            builder.store(builder.select(inside, code.widen(tail, dtype), code.vector(2)), result)
    return builder.load(result)


def _emit_store(code: _Code) -> None:
    builder = code.builder
    address, left = code.place()
    stored = _vector_of(code.context.get_data_type(code.kinds[0].dtype))
    address = builder.bitcast(address, stored.as_pointer())
    vector = code.values[2]
    if vector.type != stored:
        vector = (builder.zext if code.kinds[2] == _MASK else builder.fptosi)(vector, stored)
    with builder.if_else(builder.icmp_signed(">=", left, _WORD(LANES)), likely=True) as branches:
        with branches[0]:
            builder.store(vector, address, align=1)
        with branches[1]:
            name = f"llvm.masked.store.v{LANES}{stored.element.intrinsic_name}.p0"
            code.call(name, ir.VoidType(), vector, address, _INDEX(1), code.first_lanes(left))


def _emit_prefetch(items: int, code: _Code) -> None:
    start = code.builder.bitcast(code.place()[0], cgutils.voidptr_t)
    size = items * code.context.get_abi_sizeof(code.context.get_data_type(code.kinds[0].dtype))
    to_read_into_level_two = _INDEX(0), _INDEX(2), _INDEX(1)
    for offset in range(0, size, _CACHE_LINE):
        line = code.builder.gep(start, [_WORD(offset)])
        code.call("llvm.prefetch.p0", ir.VoidType(), line, *to_read_into_level_two)


def _emit_floor(code: _Code) -> Any:
    return code.call(f"llvm.floor.v{LANES}f64", code.values[0].type, code.values[0])


def _emit_power_of_two(code: _Code) -> Any:
    builder = code.builder
    # Beside 2 ** 52, a number is floor to a whole one, which stands in the lowest bits.
    biased = builder.fadd(code.values[0], code.broadcast(ir.DoubleType()(2.0**52 + 1023)))
    exponents = builder.shl(builder.bitcast(biased, _vector_of(_WORD)), code.broadcast(_WORD(52)))
    return builder.bitcast(exponents, biased.type)


def _emit_bits(code: _Code) -> Any:
    return code.builder.zext(code.builder.bitcast(code.values[0], ir.IntType(LANES)), _WORD)


_define_operators()
_define_function(lanes.load, _LANES, _emit_load)
_define_function(lanes.store, types.none, _emit_store)
_define_function(lanes.prefetch, types.none, partial(_emit_prefetch, LANES))
_define_function(lanes.prefetch_one, types.none, partial(_emit_prefetch, 1))
_define_function(lanes.spread, _LANES, lambda code: code.vector(0))
_define_function(lanes.where, _LANES, lambda code: code.builder.select(*map(code.vector, range(3))))
_define_function(
    lanes.maximum, _LANES, lambda code: code.prefer(">", code.vector(0), code.vector(1))
)
_define_function(
    lanes.minimum, _LANES, lambda code: code.prefer("<", code.vector(0), code.vector(1))
)
_define_function(lanes.floor, _LANES, _emit_floor)
_define_function(lanes.power_of_two, _LANES, _emit_power_of_two)
_define_function(lanes.total, types.float64, lambda code: code.fold(code.builder.fadd))
_define_function(lanes.highest, types.float64, lambda code: code.fold(partial(code.prefer, ">")))
_define_function(lanes.lowest, types.float64, lambda code: code.fold(partial(code.prefer, "<")))
_define_function(lanes.bits, types.int64, _emit_bits)
_define_function(lanes.bit_count, types.int64, lambda code: code.builder.ctpop(code.number(0)))
_define_function(
    lanes.first_bit, types.int64, lambda code: code.builder.cttz(code.number(0), cgutils.true_bit)
)
