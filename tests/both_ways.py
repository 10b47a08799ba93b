"""Running each call of a kernel in the interpreter and compiled, and comparing the two."""

from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from fbeta._core import jit
from fbeta._core.interpreter import arrays_in, interpret


@contextmanager
def running_both_ways(most_calls):
    """Require the same bits of each kernel's first calls. Yield the count of them, by kernel."""
    calls = Counter()
    plain_call = jit._Kernel.__call__

    def call(kernel, *arguments, **keywords):
        arrays = arrays_in(arguments)
        is_small = all(array.size <= jit._LONGEST_INTERPRETED for array in arrays)
        is_due = calls[kernel] < most_calls and jit._rounds_as_written(kernel)
        if keywords or not (is_small and is_due):
            return plain_call(kernel, *arguments, **keywords)
        calls[kernel] += 1

        outputs = [array for array in arrays if array.flags.writeable]
        before = [array.copy() for array in outputs]
        expected = interpret(jit._interpretable(kernel), arguments, lambda: False)
        after = [array.copy() for array in outputs]
        for array, values in zip(outputs, before, strict=True):
            array[...] = values
        result = plain_call(kernel, *arguments)
        assert_same_bits((result, *outputs), (expected, *after), kernel.__name__)
        return result

    with patch.object(jit._Kernel, "__call__", call):
        yield calls


def assert_same_bits(compiled, interpreted, name):
    """Only the sign and the payload of a NaN may differ."""
    assert type(compiled) is type(interpreted), name
    if isinstance(compiled, tuple):
        for at, pair in enumerate(zip(compiled, interpreted, strict=True)):
            assert_same_bits(*pair, f"{name}[{at}]")
        return
    np.testing.assert_array_equal(compiled, interpreted, name, strict=True)
    if np.asarray(compiled).dtype.kind == "f":
        assert np.all((np.signbit(compiled) == np.signbit(interpreted)) | np.isnan(compiled)), name
