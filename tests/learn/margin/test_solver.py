import numpy as np
import pytest
from scipy import sparse

from fbeta._learn.feature_matrix import linear_scores, weighted_sum, without_empty_columns
from fbeta._learn.margin import cutting_planes, primal
from fbeta._learn.margin.cutting_planes import Bundle, Plane
from fbeta._learn.margin.dual import dual_path
from fbeta._learn.margin.inference import Penalty
from fbeta._learn.margin.primal import linear_path
from tests.learn.margin import twins


def solve_linear(X, y, penalty, tol, max_iter):
    return next(linear_path(X, y, [penalty], tol, max_iter))


def blobs(rng, n, d, share=0.3, distance=2.0):
    y = np.arange(n) < share * n
    return rng.normal(size=(n, d)) + distance / np.sqrt(d) * y[:, None], y[:, None]


def true_objective(best, X, y, penalty):
    scores = X @ best.w[:-1] + best.w[-1]
    return twins.linear_objective(best.w, scores, y[:, 0], penalty.C, penalty.beta, 1.0)


@pytest.mark.parametrize("seed", range(24))
def test_bounds_enclose_an_independent_qp_solution(seed):
    rng = np.random.default_rng(seed)
    X, y = blobs(rng, 7, rng.integers(1, 6), share=rng.uniform(0.1, 0.8))
    C, beta, weight = rng.choice([0.05, 1, 20]), rng.choice([0.5, 1, 2]), rng.choice([1, 2.5])
    optimum = twins.quadratic_programme(np.c_[X, np.ones(7)], y[:, 0], C, beta, weight)
    path = dual_path if seed % 2 else linear_path
    best = next(path(X, y, [Penalty(C, beta, weight)], 1e-6, 1000))
    assert best.meets(1e-6)
    assert best.lower_bound <= optimum * (1 + 1e-9)
    assert best.objective == pytest.approx(optimum, rel=3e-6, abs=2e-7 * best.at_zero)


def test_micro_is_one_problem_over_all_pairs(rng):
    X, y = rng.normal(size=(4, 2)), np.array([[1, 0], [1, 1], [0, 0], [0, 1]], dtype=bool)
    pairs = np.kron(np.c_[X, np.ones(4)], np.eye(2))
    optimum = twins.quadratic_programme(pairs, y.ravel(), 1, 2, 1)
    assert solve_linear(X, y, Penalty(1, 2), 1e-6, 500).objective == pytest.approx(optimum, 3e-6)


@pytest.mark.parametrize("seed", range(4))
def test_leaving_out_easy_rows_keeps_the_optimum(monkeypatch, seed):
    X, y = blobs(np.random.default_rng(seed), 600, 8, share=0.04, distance=4)
    penalty = Penalty(1, 1)
    whole = solve_linear(X, y, penalty, 1e-4, 1000)
    monkeypatch.setattr(primal, "_FEWEST_VALUES", 0)
    shrunk = solve_linear(X, y, penalty, 1e-4, 1000)
    assert shrunk.meets(1e-4)
    assert shrunk.objective == pytest.approx(true_objective(shrunk, X, y, penalty))
    assert max(whole.lower_bound, shrunk.lower_bound) <= min(whole.objective, shrunk.objective)


def test_collapse_is_found_although_a_sample_of_the_rows_would_not_collapse(monkeypatch, rng):
    monkeypatch.setattr(primal, "_FEWEST_VALUES", 0)
    best = solve_linear(*blobs(rng, 800, 3, share=0.04, distance=1), Penalty(1, 1), 1e-3, 500)
    assert best.meets(1e-3)
    assert not best.w.any()


def test_a_starved_solve_reports_its_true_objective_and_gap(monkeypatch, rng):
    monkeypatch.setattr(primal, "_FEWEST_VALUES", 0)
    X, y = blobs(rng, 400, 5, share=0.05, distance=4)
    penalty = Penalty(1, 1)
    optimum = solve_linear(X, y, penalty, 1e-5, 1000).objective
    for max_iter in range(1, 20, 2):
        best = solve_linear(X, y, penalty, 1e-5, max_iter)
        assert best.n_iter == max_iter
        assert best.objective == pytest.approx(true_objective(best, X, y, penalty))
        assert best.objective - best.gap <= optimum <= best.objective <= best.at_zero


def test_a_handful_of_planes_is_enough(monkeypatch, rng):
    X, y = blobs(rng, 60, 12)
    free = solve_linear(X, y, Penalty(0.1, 1), 1e-4, 1000)
    monkeypatch.setattr(cutting_planes, "_MOST_BYTES", 5 * 8 * 13)
    capped = solve_linear(X, y, Penalty(0.1, 1), 1e-2, 2000)
    assert capped.meets(1e-2)
    assert capped.lower_bound <= free.objective <= capped.objective * (1 + 1e-4)


def test_the_bundle_never_outgrows_its_budget(monkeypatch, rng):
    monkeypatch.setattr(cutting_planes, "_MOST_BYTES", 6 * 8 * 50)
    centre = np.zeros(50)
    planes, bounds = Bundle(Plane(np.eye(50)[0], 1.0), centre), []
    for axis in np.eye(50)[1:]:
        planes.add(Plane(axis, 1.0))
        bounds.append(planes.blend(centre, 1.0, 1e-12).lower_bound())
    assert planes.size == 6
    assert bounds == pytest.approx(1 - 0.5 / np.arange(2, 51))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("share", [0.1, 1])
def test_row_maps_equal_matrix_products(rng, form, share):
    X = rng.normal(size=(20, 4)) * (rng.random((20, 4)) < 0.5)
    weights = rng.normal(size=(20, 3)) * (rng.random((20, 3)) < share)
    table, padded = rng.normal(size=(5, 3)), np.c_[X, np.ones(20)]
    assert linear_scores(form(X), table.ravel()) == pytest.approx(padded @ table)
    assert weighted_sum(form(X), weights) == pytest.approx((padded.T @ weights).ravel())


def test_empty_columns_are_dropped():
    X = np.array([[0, 2.0, 0, 0, 0], [0, 3.0, 0, 0, 4.0]])
    narrow, columns = without_empty_columns(sparse.csr_array(X))
    assert columns.tolist() == [1, 4]
    assert (narrow.toarray() == X[:, columns]).all()
