"""The bridge to Numba: making dispatchers, caching their code, and compiling `lanes.py`.

No other module touches Numba's private parts, and tests/core/test_compiler.py fails if one of them
moves. Importing this module imports Numba, so `jit.py` waits until a kernel is worth it.
"""

import operator
import pickle
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.extending import lower_builtin, models, register_model, type_callable

from fbeta._core import lanes
from fbeta._core.lanes import LANES
from fbeta._core.messages import COMPILING
from fbeta._core.threads import postponing_forks

_INDEX = ir.IntType(32)
_WORD = ir.IntType(64)
_CACHE_LINE = 64

# Numba's options for each decorator in `jit.py`. One that is left out is inherited from the caller.
_COMMON_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_STYLES: dict[str, dict[str, object]] = {
    "exact": {"fastmath": False},
    "vector": {"fastmath": {"reassoc", "contract", "nsz"}},
    "bare": {"fastmath": False, "_nrt": False},
    "inner": {"fastmath": False, "_nrt": False, "no_cpython_wrapper": True},
}


def make_dispatcher(function: Callable[..., Any], style: str, callee_files: Iterable[str]) -> Any:
    """Return Numba's dispatcher for a kernel, with a safe cache, and safe to use beside a fork."""
    if numba.config.DISABLE_JIT:
        # Compiled code overflows in silence, and kernels count on that.
        return np.errstate(all="ignore")(function)
    dispatcher = numba.njit(**_COMMON_OPTIONS, **_STYLES[style])(function)
    with suppress(RuntimeError):  # Neither the package nor the home folder is writable.
        # This is where `cache=True` would put Numba's own cache.
        dispatcher._cache = _KernelCache(function, {__file__, *callee_files})
    # A first call goes through these two, which import modules and take the compiler's lock.
    dispatcher.typeof_pyval = postponing_forks()(dispatcher.typeof_pyval)
    dispatcher._compile_for_args = postponing_forks()(dispatcher._compile_for_args)
    return dispatcher


def is_on_disk(dispatcher: Any) -> bool:
    """Tell whether an earlier process has left the kernel's code, for some types of arguments."""
    cache = getattr(dispatcher, "_cache", None)
    return isinstance(cache, _KernelCache) and bool(cache._cache_file._load_index())


# The cache, in which any fault only means compiling again.


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """The cache of one kernel. Making it raises RuntimeError if no folder can be written.

    Numba notices a change to the kernel's own file. This also watches those of its `callees`.
    """

    def __init__(self, function: object, callees: Iterable[str] = ()) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp(), sorted(map(_checksum, callees))
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: object, context: object) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            COMPILING.info("compiling for this machine, which later runs will skip")
        return compiled

    def save_overload(self, signature: object, compiled: object) -> None:
        """Save if the disk allows it: the kernel is compiled, and works either way."""
        with suppress(OSError):
            super().save_overload(signature, compiled)


def _checksum(file: str) -> int:
    with suppress(OSError):  # A zipped or frozen package has no files, and does not change.
        return zlib.crc32(Path(file).read_bytes())
    return 0


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """Cache entries that carry a checksum, and say what they were compiled for.

    Damaged machine code would crash the process. And Numba writes its index first, so after a
    failed write the index points at whichever older entry had the same file name.
    """

    def save(self, key: object, compiled: object) -> None:
        entry = self._dump((self._identity(key), compiled))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: object) -> Any:
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            checksum, entry = super().load(key)
            if checksum == zlib.crc32(entry):
                identity, compiled = pickle.loads(entry)
                if identity == self._identity(key):
                    return compiled
        return None

    def _load_index(self) -> dict[object, str]:
        with suppress(Exception):
            index = super()._load_index()
            file_names = {self._data_name(number + 1) for number in range(len(index))}
            if set(index.values()) == file_names:
                return dict(index)
        return {}

    def _identity(self, key: object) -> tuple[object, ...]:
        return self._version, self._source_stamp, key


# The LLVM code of the operations in `lanes.py`.


class _VectorType(types.Type):  # type: ignore[misc]
    """Numba's type for lanes of numbers or of booleans."""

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


class _Emitter:
    """The arguments of one operation, with the means to write its LLVM code."""

    def __init__(self, context: Any, builder: Any, kinds: tuple[Any, ...], values: Any) -> None:
        self.context = context
        self.builder = builder
        self.kinds = kinds
        self.values = values

    def vector(self, argument: int) -> Any:
        """Return an argument as a vector. A number goes to every lane."""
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
        """Return the address of ``array[at]``, the first two arguments, and the items left."""
        array = self.context.make_array(self.kinds[0])(self.context, self.builder, self.values[0])
        at = self.number(1)
        return self.builder.gep(array.data, [at]), self.builder.sub(array.nitems, at)

    def first_lanes(self, count: Any) -> Any:
        positions = _vector_of(_WORD)(list(range(LANES)))
        return self.builder.icmp_signed("<", positions, self.broadcast(count))

    def widen(self, stored: Any, dtype: Any) -> Any:
        """Convert floats, unsigned integers or booleans, as memory has them, to float64."""
        doubles = _vector_of(ir.DoubleType())
        if isinstance(dtype, types.Float):
            return self.builder.fpext(stored, doubles)
        if isinstance(dtype, types.Boolean):  # Any byte but 0 is True. Pillow's is 255.
            stored = self.builder.icmp_unsigned("!=", stored, stored.type(None))
        return self.builder.uitofp(stored, doubles)

    def fold(self, combine: Callable[[Any, Any], Any]) -> Any:
        """Combine the first argument's lanes in pairs until one is left."""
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


def _define_functions() -> None:
    _define_function(lanes.load, _LANES, _emit_load)
    _define_function(lanes.store, types.none, _emit_store)
    _define_function(lanes.prefetch, types.none, partial(_emit_prefetch, LANES))
    _define_function(lanes.prefetch_one, types.none, partial(_emit_prefetch, 1))
    _define_function(lanes.spread, _LANES, lambda code: code.vector(0))
    _define_function(
        lanes.where, _LANES, lambda code: code.builder.select(*map(code.vector, range(3)))
    )
    _define_function(
        lanes.maximum, _LANES, lambda code: code.prefer(">", code.vector(0), code.vector(1))
    )
    _define_function(
        lanes.minimum, _LANES, lambda code: code.prefer("<", code.vector(0), code.vector(1))
    )
    _define_function(lanes.floor, _LANES, _emit_floor)
    _define_function(lanes.power_of_two, _LANES, _emit_power_of_two)
    _define_function(lanes.total, types.float64, lambda code: code.fold(code.builder.fadd))
    _define_function(
        lanes.highest, types.float64, lambda code: code.fold(partial(code.prefer, ">"))
    )
    _define_function(lanes.lowest, types.float64, lambda code: code.fold(partial(code.prefer, "<")))
    _define_function(lanes.bits, types.int64, _emit_bits)
    _define_function(lanes.bit_count, types.int64, lambda code: code.builder.ctpop(code.number(0)))
    _define_function(
        lanes.first_bit,
        types.int64,
        lambda code: code.builder.cttz(code.number(0), cgutils.true_bit),
    )


def _define_operators() -> None:
    for name in ("add", "sub", "mul", "truediv"):
        emit = partial(_arithmetic, "f" + name.removeprefix("true"))
        _define_operator(getattr(operator, name), _LANES, emit)
        _define_operator(getattr(operator, "i" + name), _LANES, emit)
    for name, symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
        _define_operator(getattr(operator, name), _MASK, partial(_comparison, symbol))
    _define_operator(operator.and_, _MASK, lambda code: code.builder.and_(*code.values))
    _define_operator(operator.or_, _MASK, lambda code: code.builder.or_(*code.values))


def _define_function(function: Any, result: Any, emit: Callable[[_Emitter], Any]) -> None:
    def result_type(*kinds: Any) -> Any:
        arrays = [kind for kind in kinds if isinstance(kind, types.Array)]
        return result if all(array.ndim == 1 and array.layout == "C" for array in arrays) else None

    result_type.__wrapped__ = function  # type: ignore[attr-defined]  # Numba reads its signature.
    type_callable(function)(lambda _: result_type)
    lower_builtin(function, types.VarArg(types.Any))(_lowering(emit))


def _define_operator(operation: Any, result: Any, emit: Callable[[_Emitter], Any]) -> None:
    def result_type(left: Any, right: Any) -> Any:
        return result if isinstance(left, _VectorType) or isinstance(right, _VectorType) else None

    type_callable(operation)(lambda _: result_type)
    for operands in (_VectorType, types.Any), (types.Number, _VectorType):
        lower_builtin(operation, *operands)(_lowering(emit))


def _lowering(emit: Callable[[_Emitter], Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = emit(_Emitter(context, builder, signature.args, values))
        return context.get_dummy_value() if result is None else result

    return lower


def _arithmetic(instruction: str, code: _Emitter) -> Any:
    """Round each step. Fused ones would differ from the interpreter's, and between processors."""
    return getattr(code.builder, instruction)(code.vector(0), code.vector(1))


def _comparison(symbol: str, code: _Emitter) -> Any:
    return code.builder.fcmp_ordered(symbol, code.vector(0), code.vector(1))


def _emit_load(code: _Emitter) -> Any:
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


def _emit_store(code: _Emitter) -> None:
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


def _emit_prefetch(items: int, code: _Emitter) -> None:
    start = code.builder.bitcast(code.place()[0], cgutils.voidptr_t)
    size = items * code.context.get_abi_sizeof(code.context.get_data_type(code.kinds[0].dtype))
    to_read_into_level_two = _INDEX(0), _INDEX(2), _INDEX(1)
    for offset in range(0, size, _CACHE_LINE):
        line = code.builder.gep(start, [_WORD(offset)])
        code.call("llvm.prefetch.p0", ir.VoidType(), line, *to_read_into_level_two)


def _emit_floor(code: _Emitter) -> Any:
    return code.call(f"llvm.floor.v{LANES}f64", code.values[0].type, code.values[0])


def _emit_power_of_two(code: _Emitter) -> Any:
    builder = code.builder
    # Added to 2 ** 52, a number is rounded to a whole one, which then stands in the lowest bits.
    biased = builder.fadd(code.values[0], code.broadcast(ir.DoubleType()(2.0**52 + 1023)))
    exponents = builder.shl(builder.bitcast(biased, _vector_of(_WORD)), code.broadcast(_WORD(52)))
    return builder.bitcast(exponents, biased.type)


def _emit_bits(code: _Emitter) -> Any:
    return code.builder.zext(code.builder.bitcast(code.values[0], ir.IntType(LANES)), _WORD)


_define_functions()
_define_operators()
