"""`decide` against enumeration and an O(n²) computation, down every path."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fbeta
from fbeta._decide.quadrature import reciprocal_rule
from tests.decide import twins

MEASURES = [{"beta": beta} for beta in (0.001, 0.3, 1.0, 2**0.5, 7.0, 1000.0)] + [
    {"metric": "jaccard"}
]
SHAPES = {
    "skewed": lambda rng, n: rng.beta(0.3, 2.7, n),
    "uniform": lambda rng, n: rng.random(n),
    "two decimals": lambda rng, n: rng.beta(0.3, 2.7, n).round(2),
    "zeros and ones": lambda rng, n: rng.choice([0, 1, 0.5, 1e-3], n),
    "rare": lambda rng, n: rng.random(n) / n,
    "very rare": lambda rng, n: 10 ** rng.uniform(-18, -8, n),
    "rare and a few likely": lambda rng, n: np.append([0.9, 0.2, 0.05], rng.random(n - 3) / n),
    "two peaks": lambda rng, n: np.append(0.96, np.full(n - 1, 0.31)),
    "constant": lambda rng, n: np.full(n, 0.1),
    "nearly constant": lambda rng, n: (1 + 1e-3 * rng.random(n)) / n,
    "nearly certain": lambda rng, n: 1 - 10 ** rng.uniform(-16, -1, n),
}

probabilities = st.one_of(
    st.sampled_from([0.0, 1.0, 0.5, 0.31, 0.96, 1e-9]), st.floats(0, 1, allow_subnormal=False)
)
measures = st.builds(
    lambda measure, empty: {**measure, "zero_division": empty},
    st.sampled_from(MEASURES) | st.floats(0.001, 1000).map(lambda beta: {"beta": beta}),
    st.sampled_from([0, 1, 0.4]),
)


@given(
    p=st.lists(probabilities, max_size=9),
    options=measures,
    least=st.sampled_from([0, 0, 1, 3, 20]),
    more=st.sampled_from([None, None, 0, 1, 4]),
)
def test_no_allowed_subset_is_better(path, p, options, least, more):
    limits = {"min_items": least, "max_items": None if more is None else least + more}
    decision = fbeta.decide(p, **limits, **options)
    best = twins.best_by_enumeration(p, **limits, **options)
    attained = twins.expected_by_enumeration(p, [decision.selected], **options)[0]
    assert decision.expected == pytest.approx(best, abs=1e-12)
    assert attained == pytest.approx(best, abs=1e-12)
    assert decision.set_counts[0] == decision.selected.sum() >= min(least, len(p))
    assert more is None or decision.selected.sum() <= least + more


@cache
def enumerated(shape):
    p = SHAPES[shape](np.random.default_rng(0), 12)
    return p, twins.best_by_enumeration(p)


@pytest.mark.parametrize("shape", ["skewed", "zeros and ones", "two peaks"])
def test_all_subsets_of_twelve(path, shape):
    p, best = enumerated(shape)
    assert fbeta.decide(p, zero_division=0).expected == pytest.approx(best, abs=1e-12)


@given(data=st.data(), p=st.lists(probabilities, max_size=9), options=measures)
def test_expected_score_of_any_selection(path, data, p, options):
    selected = data.draw(st.lists(st.booleans(), min_size=len(p), max_size=len(p)))
    slow = twins.expected_by_enumeration(p, [selected], **options)[0]
    assert fbeta.expected_score(p, selected, **options) == pytest.approx(slow, abs=1e-12)


@given(p=st.lists(probabilities, max_size=9), options=measures)
def test_curves_agree_with_enumeration(p, options):
    tops = np.tri(len(p) + 1, len(p), -1)
    slow = twins.expected_by_enumeration(sorted(p, reverse=True), tops, **options)
    np.testing.assert_allclose(fbeta.expected_curve(p, **options), slow, atol=1e-13, rtol=0)
    np.testing.assert_allclose(twins.quadratic_curve(p, **options), slow, atol=1e-13, rtol=0)


@cache
def solved(shape, n, measure):
    p = SHAPES[shape](np.random.default_rng(n), n)
    return p, twins.quadratic_curve(p, **MEASURES[measure])


def check_against_curve(p, curve, options):
    decision = fbeta.decide(p, zero_division=0, **options)
    size = decision.selected.sum()
    assert decision.expected == pytest.approx(curve.max(), rel=1e-12, abs=0)
    assert curve[size] == pytest.approx(curve.max(), rel=1e-12, abs=0)
    assert p[decision.selected].min() > p[~decision.selected].max(initial=-1)
    again = fbeta.expected_score(p, decision.selected, **options)
    assert again == pytest.approx(curve[size], rel=1e-12, abs=0)


@pytest.mark.compiled
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n", "measure"), [*((300, m) for m in range(7)), (2500, 2), (2500, 6)])
def test_against_the_quadratic_algorithm(path, shape, n, measure):
    p, curve = solved(shape, n, measure)
    check_against_curve(p, curve, MEASURES[measure])
    np.testing.assert_allclose(fbeta.expected_curve(p, **MEASURES[measure]), curve, rtol=1e-12)


@pytest.mark.compiled
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("n", "measure"),
    [(8192, 0), (8192, 2), (8192, 6), (10**5, 0), (10**5, 5), (10**5, 6), (3 * 10**5, 2)],
)
def test_against_the_whole_curve(shape, n, measure, rng):
    p = SHAPES[shape](rng, n)
    check_against_curve(p, fbeta.expected_curve(p, **MEASURES[measure]), MEASURES[measure])


@pytest.mark.parametrize("shape", ["two decimals", "skewed", "constant"])
@pytest.mark.parametrize(("least", "most"), [(0, 7), (200, None), (30, 30), (0, 0), (2, 299)])
def test_limits_on_longer_sets(path, shape, least, most):
    p, curve = solved(shape, 300, 2)
    decision = fbeta.decide(p, min_items=least, max_items=most, zero_division=0)
    allowed = curve[least : None if most is None else most + 1]
    assert decision.expected == pytest.approx(allowed.max(), abs=1e-12)
    top = np.argsort(-p, kind="stable")[: least + allowed.argmax()]
    assert np.flatnonzero(decision.selected).tolist() == sorted(top)


@pytest.mark.parametrize("ratio", [*10 ** np.arange(0, 13, 0.25)])
def test_the_quadrature_keeps_its_error_bound(ratio):
    t, weight = reciprocal_rule(3.0, 3.0 * ratio)
    x = np.geomspace(3.0, 3.0 * ratio, 1000)
    assert np.abs(x * (np.exp(-np.outer(x, t)) @ weight) - 1).max() < 1e-14
