"""Warm starts along a path of C, and the dual solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from fbeta._learn.feature_matrix import (
    column_variances,
    hinge_shares,
    row_products,
)
from fbeta._learn.margin import dual, primal
from fbeta._learn.margin.dual import ProximalStep, dual_path
from fbeta._learn.margin.examples import Bags
from fbeta._learn.margin.inference import FBetaSearch, Penalty
from fbeta._learn.margin.primal import linear_path
from tests.learn.margin import twins

SEEDS = st.integers(0, 10_000)


def documents(rng, n, d, share=0.3, labels=1, density=0.3):
    y = np.column_stack([rng.permutation(n) < share * n for _ in range(labels)])
    X = rng.random((n, d)) * (rng.random((n, d)) < density)
    X[:, :labels] += y * rng.random(y.shape)
    return X, y


def true_objective(best, X, y, penalty):
    scores = np.c_[X, np.ones(len(X))] @ best.w.reshape(-1, y.shape[1])
    return twins.linear_objective(
        best.w, scores.ravel(), y.ravel(), penalty.C, penalty.beta, penalty.positive_weight
    )


@pytest.fixture
def few_spare_rows(monkeypatch):
    """Leave rows out of even a small problem."""
    monkeypatch.setattr(dual, "_FEWEST_SPARE", 1)
    monkeypatch.setattr(dual, "_SPARE_SHARE", 0)


@pytest.mark.parametrize("solve", [linear_path, dual_path])
@pytest.mark.parametrize("seed", range(6))
def test_each_step_of_a_path_is_an_independent_qp_solution(few_spare_rows, solve, seed):
    rng = np.random.default_rng(seed)
    X, y = documents(rng, 7, 5, share=rng.uniform(0.1, 0.8), density=0.6)
    beta = rng.choice([0.5, 1, 2])
    weight = rng.choice([1, 2.5])
    penalties = [Penalty(C, beta, weight) for C in (0.1, 1, 10)]
    solutions = solve(sparse.csr_array(X), y, penalties, 1e-6, 1000)
    for penalty, best in zip(penalties, solutions, strict=True):
        optimum = twins.quadratic_programme(np.c_[X, np.ones(7)], y[:, 0], penalty.C, beta, weight)
        assert best.meets(1e-6)
        assert best.lower_bound <= optimum * (1 + 1e-9)
        assert best.objective == pytest.approx(optimum, rel=3e-6, abs=2e-7 * best.at_zero)


@pytest.mark.parametrize("seed", range(6))
def test_the_dual_has_the_optimum_of_the_primal(monkeypatch, few_spare_rows, seed):
    monkeypatch.setattr(primal, "_FEWEST_VALUES", 0)
    rng = np.random.default_rng(seed)
    X, y = documents(rng, 80, 20, share=rng.uniform(0.05, 0.6), labels=1 + seed % 2)
    X[:, :2] *= 4
    penalties = [Penalty(C, 1.5) for C in (0.3, 1.2)]
    form = sparse.csr_array if seed % 3 else np.asarray
    in_rows = dual_path(form(X), y, penalties, 1e-3, 1000)
    in_features = linear_path(X, y, penalties, 1e-3, 1000)
    for penalty, *both in zip(penalties, in_rows, in_features, strict=True):
        for best in both:
            assert best.meets(1e-3)
            assert best.objective == pytest.approx(true_objective(best, X, y, penalty))
        assert max(best.lower_bound for best in both) <= min(best.objective for best in both)


@pytest.mark.parametrize("seed", range(12))
def test_the_proximal_step_is_the_best_mixture_of_all_labellings(seed):
    rng = np.random.default_rng(seed)
    y = np.arange(5) < rng.integers(1, 5)
    beta = rng.choice([0.5, 1, 2])
    steps = 10 ** rng.uniform(-1, 1, 2)
    step = ProximalStep()
    for _ in range(2):  # The second call starts from the first one's mixture.
        gains = rng.normal(-1, 1, 5).round(1)
        guide = rng.random(5)
        shares, loss = step(FBetaSearch(y, beta), gains, guide, steps, effort=30)
        expected = twins.proximal_step(y, gains, guide, np.where(y, *steps), beta)
        assert [*shares, loss] == pytest.approx([*expected[0], expected[1]], abs=1e-4)


@given(SEEDS, st.integers(1, 3))
def test_however_rough_the_step_its_plane_is_under_the_risk(seed, effort):
    rng = np.random.default_rng(seed)
    y = np.arange(12) < rng.integers(1, 12)
    search = FBetaSearch(y, 1)
    step = ProximalStep()
    for gains in rng.normal(-1, 1, (3, 12)):
        shares, loss = step(search, gains, rng.random(12), 10 ** rng.uniform(-1, 3, 2), effort)
        assert loss + gains @ shares <= twins.worst_value_by_counts(y, gains, 1) + 1e-9


def nearly_separable(rng):
    y = np.arange(500)[:, None] < 50
    return rng.normal(size=(500, 200)) + 0.18 * y, y


@pytest.mark.compiled
def test_a_hard_solve_passes_to_the_dual_and_ends_sooner(monkeypatch, rng):
    X, y = nearly_separable(rng)
    penalties = [Penalty(10, 1), Penalty(40, 1)]
    solutions = list(linear_path(X, y, penalties, 1e-3, 250))
    for best, penalty in zip(solutions, penalties, strict=True):
        assert best.meets(1e-3)
        assert best.objective == pytest.approx(true_objective(best, X, y, penalty))
    monkeypatch.setattr(primal, "_NARROW", np.inf)
    by_planes = next(linear_path(X, y, penalties, 1e-3, 250))
    assert not by_planes.meets(1e-3)
    assert by_planes.lower_bound <= solutions[0].objective <= by_planes.objective


def test_a_solve_that_is_starved_in_the_dual_keeps_the_best_point_of_the_planes(rng):
    X, y = nearly_separable(rng)
    before, after = (next(linear_path(X, y, [Penalty(10, 1)], 1e-3, most)) for most in (100, 101))
    assert after.n_iter == 101
    assert after.objective <= before.objective
    assert after.lower_bound >= before.lower_bound


def test_a_warm_start_saves_planes(rng):
    X, y = documents(rng, 100, 20)
    penalties = [Penalty(C, 1) for C in (1, 4, 16, 64)]
    warm = sum(best.n_iter for best in linear_path(X, y, penalties, 0.05, 1000))
    cold = sum(next(linear_path(X, y, [penalty], 0.05, 1000)).n_iter for penalty in penalties)
    assert warm < 0.7 * cold


@pytest.mark.parametrize("max_iter", [1, 5, 17])
def test_a_starved_solve_in_the_dual_reports_the_truth(few_spare_rows, rng, max_iter):
    X, y = documents(rng, 80, 40, share=0.1)
    penalty = Penalty(2, 1)
    best = next(dual_path(sparse.csr_array(X), y, [penalty], 1e-6, max_iter))
    assert best.n_iter == max_iter
    assert best.objective == pytest.approx(true_objective(best, X, y, penalty))
    assert best.objective <= best.at_zero


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_collapse_is_found_in_the_dual(value):
    X = sparse.csr_array(np.full((20, 3), value))
    best = next(dual_path(X, np.arange(20)[:, None] < 4, [Penalty(1, 1)], 1e-3, 500))
    assert best.meets(1e-3)
    assert best.objective == pytest.approx(best.at_zero)


@given(SEEDS, st.sampled_from([0.5, 1, 3]))
def test_sure_hits_are_positives_that_never_flip(seed, beta):
    rng = np.random.default_rng(seed)
    y = np.r_[True, True, rng.random(12) < 0.3]
    gains = np.r_[-1e6, -1e6, rng.normal(size=12)]
    flipped, _, loss = FBetaSearch(y[2:], beta, sure_hits=2)(gains[2:])
    assert loss + gains[2:] @ flipped == pytest.approx(twins.worst_value_by_counts(y, gains, beta))


@given(SEEDS, st.integers(1, 2))
def test_row_products_equal_the_gram_matrix(seed, labels):
    rng = np.random.default_rng(seed)
    X, _ = documents(rng, 6, 11, density=rng.random())
    weights = rng.normal(size=(6, labels)) * (rng.random((6, labels)) < 0.7)
    assert row_products(sparse.csr_array(X), weights) == pytest.approx((X @ X.T + 1) @ weights)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("seed", range(2))
def test_coordinate_ascent_reaches_the_dual_of_the_hinge(form, seed):
    X, y = documents(np.random.default_rng(seed), 20, 30)
    signs = np.where(y[:, 0], -1.5, 1.0)
    shares = hinge_shares(form(X), signs, 0.5, rounds=60)
    assert shares == pytest.approx(twins.hinge_dual(X, signs, 0.5), abs=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csr_matrix])
def test_variances_and_means_equal_numpys(rng, form):
    X, _ = documents(rng, 6, 4, density=0.6)
    assert column_variances(form(X)) == pytest.approx(X.var(axis=0))
    means = sparse.csr_array(Bags(form(X), np.array([0, 1, 4, 6])).means()).toarray()
    assert means == pytest.approx(np.array([part.mean(axis=0) for part in np.split(X, [1, 4])]))


def test_a_sparse_column_far_from_zero_keeps_its_variance():
    X = np.column_stack([np.full(40, 0.7), 1e9 + np.arange(40) % 2])
    assert column_variances(sparse.csr_array(X)) == pytest.approx([0, 0.25], abs=1e-25, rel=1e-9)
