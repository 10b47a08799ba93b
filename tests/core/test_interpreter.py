"""The interpreter gives the bits that compiled kernels give, and makes way for them in time."""

import ast
import inspect
import itertools
import re
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse

import fbeta
from fbeta._core import jit
from fbeta._core.interpreter import interpret
from tests.both_ways import assert_same_bits, running_both_ways


def every_kernel():
    package = Path(fbeta.__file__).parent
    for path in sorted(package.rglob("*.py")):
        if re.search(r"^@\w*kernel$", path.read_text(encoding="utf-8"), re.MULTILINE):
            name = ".".join(path.relative_to(package.parent).with_suffix("").parts)
            found = vars(import_module(name)).values()
            yield from (each for each in found if isinstance(each, jit._Kernel))


def draw(shape, dtype, decimals):
    """Return labels and probabilities. With few decimals, most scores tie and some are 0 or 1."""
    rng = np.random.default_rng(0)
    p = rng.beta(0.5, 1.2, shape).round(decimals)
    return rng.random(shape) < p, p.astype(dtype)


def answers_of_sets(y, p):
    rng = np.random.default_rng(0)
    flat = y.ravel(), p.ravel()
    keys = rng.integers(0, 9, p.size)
    for options in {}, {"beta": 2}, {"metric": "jaccard"}, {"min_items": 2, "max_items": 3}:
        for layout in {"average": "micro"}, {"average": "macro"}, {"average": "samples"}:
            decision = fbeta.decide(p, zero_division=1, **layout, **options)
            yield decision.selected, decision.set_expected
            yield repr(fbeta.tune(y, p, zero_division=1, **layout, **options).to_dict())
    decision = fbeta.decide(p.reshape(-1, 10), axis=1, zero_division=1)
    yield decision.selected, decision.set_expected
    decision = fbeta.decide(4 * flat[1] - 3, logits=True, by=keys, presence="peak")
    yield decision.selected, decision.set_expected
    yield fbeta.expected_score(flat[1], flat[0])
    weights = rng.uniform(0.5, 2, p.size)
    for options in {"by": keys}, {"sample_weight": weights}, {"metric": "mcc"}, {"min_recall": 0.5}:
        yield repr(fbeta.tune(*flat, **options).to_dict())
    yield repr(fbeta.tune(*flat, min_precision=0.3).to_dict())
    yield repr(fbeta.tune(flat[0].astype(np.int64), flat[1]).to_dict())
    yield fbeta.score(flat[0].astype(np.int64), flat[1] > 0.5)


def answers_of_the_rest(y, p):
    rng = np.random.default_rng(0)
    flat = y.ravel(), p.ravel()
    for method in "plugin", "auto", "stacked":
        yield repr(fbeta.tune(y, p, average="macro", method=method).to_dict())
    yield repr(fbeta.calibrate(*flat, method="isotonic").to_dict())
    yield repr(fbeta.evaluate(*flat, cv=2))
    tally = fbeta.Tally()
    for batch in zip(np.array_split(flat[0], 2), np.array_split(flat[1], 2), strict=True):
        tally.update(*batch)
    yield repr(tally.tune().to_dict())
    pairs = np.divmod(rng.choice(10_000, p.size, replace=False), 100)
    for method in None, "empirical":
        yield repr(fbeta.tune(*flat, at_most_one=pairs, method=method).to_dict())
    shares = (p + 0.01) / (p + 0.01).sum(axis=1, keepdims=True)
    yield fbeta.decide(shares, class_axis=1, average="macro").labels
    yield repr(fbeta.tune(y.argmax(axis=1), shares, average="macro").to_dict())
    yield fbeta.decide(rng.dirichlet([0.1] * 32, 12), class_axis=1, average="macro").labels
    tags = ["O", "B-a", "I-a", "B-b", "I-b"]
    yield repr(fbeta.decide(shares.reshape(6, -1, 5), classes=tags, spans=True).labels)


def answers_of_more_items(y, p):
    """These kernels serve only some thousands of items."""
    flat = y.ravel(), p.ravel()
    yield repr(fbeta.calibrate(*flat, method="platt").to_dict())
    yield repr(fbeta.calibrate(y, 8 * p - 4, logits=True, method="isotonic").to_dict())
    tally = fbeta.Tally()
    for _ in range(2):
        tally.update(*flat)
    yield repr(tally.tune().to_dict())
    rivals = p[:400] + 0.01
    rule = fbeta.tune(
        p[:400] == p[:400].max(axis=1, keepdims=True), rivals / 2, average="macro", method="stacked"
    )
    yield rule.predict(rivals / 2)
    shares = rivals / rivals.sum(axis=1, keepdims=True)
    yield fbeta.decide(shares.reshape(2, -1, 5), class_axis=2, axis=1).labels


def answers_of_learners(y, p):
    noise = np.random.default_rng(0).random((len(y), 300)) < 0.02
    wide = sparse.csr_array(np.column_stack([p, noise]))
    for X in p[:, None], wide:
        yield fbeta.FBetaSVC(C=100, tune_threshold=False).fit(X, y).coef_


def assert_same_answers(answers, monkeypatch):
    """Compare the first calls of each kernel, and then the answers of the interpreter alone."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        with running_both_ways(most_calls=2):
            compiled = tuple(answers())
        monkeypatch.setattr(jit._Kernel, "__call__", interpreting)
        assert_same_bits(compiled, tuple(answers()), "answers")


def interpreting(kernel, *arguments):
    if not jit._rounds_as_written(kernel):
        return jit._dispatcher(kernel)(*arguments)
    return interpret(jit._interpretable(kernel), arguments, lambda: False)


INPUTS = pytest.mark.parametrize(("dtype", "decimals"), [("f8", 17), ("f4", 1)])


@INPUTS
@pytest.mark.compiled
def test_sets_get_the_same_answers_either_way(path, dtype, decimals, monkeypatch):
    if path != "short":
        monkeypatch.setattr("fbeta._decide.independent_sets._LONGEST_SORTED", 0)
    shape = (3, 110) if path == "long" else (20, 21)
    assert_same_answers(lambda: answers_of_sets(*draw(shape, dtype, decimals)), monkeypatch)


@INPUTS
@pytest.mark.compiled
def test_other_calls_get_the_same_answers_either_way(dtype, decimals, monkeypatch):
    assert_same_answers(lambda: answers_of_the_rest(*draw((60, 5), dtype, decimals)), monkeypatch)


@pytest.mark.compiled
def test_more_items_get_the_same_answers_either_way(monkeypatch):
    assert_same_answers(lambda: answers_of_more_items(*draw((4000, 5), "f4", 3)), monkeypatch)


@pytest.mark.compiled
def test_learners_find_the_same_weights_either_way(monkeypatch):
    assert_same_answers(lambda: answers_of_learners(*draw(120, "f8", 2)), monkeypatch)


@pytest.mark.compiled
@INPUTS
def test_binned_calibrations_get_the_same_answers_either_way(dtype, decimals, monkeypatch):
    monkeypatch.setattr("fbeta._calibrate.sample._MOST_BINS", 12)
    y, p = draw((100, 3), dtype, decimals)

    def answers():
        yield repr(fbeta.calibrate(y, p, sample_weight=np.arange(100) % 3).to_dict())
        yield repr(fbeta.calibrate(y.ravel(), 9 * p.ravel() - 4, logits=True).to_dict())

    assert_same_answers(answers, monkeypatch)


@pytest.mark.compiled
def test_the_two_floats_at_the_edge_of_a_tie_are_decided_alike(monkeypatch):
    """Here one bit of an expected score changes the selection."""

    def selections(last):
        return fbeta.decide([0.9, 0.7, 0.6, last], zero_division=0).selected

    low, high = 0.1, 0.5
    while (middle := (low + high) / 2) not in (low, high):
        low, high = (low, middle) if selections(middle)[-1] else (middle, high)
    nearby = low + np.spacing(low) * np.arange(-20, 20)
    assert not selections(low)[-1]
    assert selections(high)[-1]
    assert_same_answers(lambda: map(selections, nearby), monkeypatch)


def test_no_interpreted_kernel_uses_a_function_that_numba_rounds_differently():
    """NumPy has its own logarithms and exponentials, and Numba multiplies to get whole powers."""
    unlike = re.compile(r"\*\*|np\.(exp|log|power|tanh|sum|dot|mean)|\.(sum|dot|mean)\(| @ ")
    for kernel in filter(jit._rounds_as_written, every_kernel()):
        (function,) = ast.parse(inspect.getsource(kernel._function)).body
        code = "\n".join(map(ast.unparse, function.body[bool(ast.get_docstring(function)) :]))
        assert not unlike.search(code), kernel.__name__


# Who runs a call.


@pytest.fixture
def compiled(monkeypatch):
    """Start as a new process does, with a stand-in for Numba, and a clock of 64 reads a second."""
    dispatcher = Mock(return_value="compiled")
    monkeypatch.setattr(jit._Kernel, "may_interpret", True)
    monkeypatch.setattr(jit._Kernel, "seconds_left", 0.5)
    monkeypatch.setattr(jit, "_dispatcher", lambda _: dispatcher)
    monkeypatch.setattr(jit, "_is_on_disk", lambda _: False)
    monkeypatch.setattr(jit, "time", Mock(thread_time=itertools.count(0, 1 / 64).__next__))
    return dispatcher


def add_up(values, sums, rounds):
    for _ in range(rounds):
        for at in range(len(values)):
            sums[at] += values[at]
    return 1 / (rounds - 2)


@pytest.mark.parametrize(("is_on_disk", "interpreted"), [(False, 65), (True, 32)])
def test_a_loop_of_small_calls_ends_up_compiled(compiled, monkeypatch, is_on_disk, interpreted):
    monkeypatch.setattr(jit, "_is_on_disk", lambda _: is_on_disk)
    add = jit.kernel(add_up)
    results = [add(np.ones(3), np.zeros(3), rounds=1) for _ in range(100)]
    assert results == [-1] * interpreted + ["compiled"] * (100 - interpreted)


def test_after_a_large_call_no_kernel_is_interpreted(compiled):
    assert jit.kernel(add_up)(np.ones(200_000), np.zeros(200_000), 0) == "compiled"
    assert jit.kernel(add_up)(np.ones(3), np.zeros(3), 0) == "compiled"


@pytest.mark.parametrize("rounds", [2, 10**12], ids=["dividing by zero", "endless"])
def test_a_call_that_is_given_up_leaves_its_arrays_to_the_compiled_kernel(compiled, rounds):
    sums = np.zeros(3)
    assert jit.kernel(add_up)(np.ones(3), sums, rounds) == "compiled"
    assert compiled.call_args.args[1] is sums
    assert not sums.any()


def test_overlapping_arrays_and_free_rounding_are_left_to_the_compiler(compiled):
    values = np.ones(4)
    assert jit.kernel(add_up)(values[:-1], values[1:], 1) == "compiled"
    assert jit.vector_kernel(add_up)(values, np.zeros(4), 1) == "compiled"


def test_what_another_thread_writes_meanwhile_is_kept():
    shared = np.full(2, np.nan)

    def write_first(values):
        values[0] = 1
        shared[1] = 2

    interpret(write_first, (shared,), lambda: False)
    assert shared.tolist() == [1, 2]


@pytest.mark.compiled
def test_narrow_numbers_are_widened_as_numba_does():
    def mix(floats, counts, threshold):
        return floats[0] * 0.1, floats[0] > threshold, counts[0] * counts[0]

    arguments = np.float32([0.1]), np.int32([1 << 20]), 0.1
    interpreted = interpret(mix, arguments, lambda: False)
    assert_same_bits(jit.kernel(mix)(*arguments), interpreted, "mix")


def test_first_answers_need_no_numba():
    program = """if True:
        import sys, numpy as np, fbeta, fbeta._core.jit as jit
        jit._Kernel.seconds_left = jit._SECONDS_TO_COMPILE = 1000
        p = np.random.default_rng(0).random(500)
        y = np.random.default_rng(1).random(500) < p
        fbeta.decide(p), fbeta.tune(y, p), fbeta.evaluate(y, p, cv=2)
        print("numba" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
