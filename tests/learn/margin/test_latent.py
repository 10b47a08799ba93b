import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from fbeta import optimize
from fbeta._learn.margin import examples, latent
from fbeta._learn.margin.examples import Bags, WideBags
from fbeta._learn.margin.inference import Penalty
from fbeta._learn.margin.latent import BagSurrogate, LatentObjective, Surrogate, bag_svm
from tests.learn.margin import twins

SEEDS = st.integers(0, 10_000)


class Table:
    """Φ written out as phi[example, label, choice]."""

    def __init__(self, phi):
        self.phi = phi

    def best(self, w, label):
        scores = self.phi[:, label] @ w
        return scores.max(axis=1), scores.argmax(axis=1)

    def features(self, latent, label, weights):
        return weights @ self.phi[np.arange(len(latent)), label, latent]


def jaccard_loss(tp, fp, fn, tn):
    return 1 - tp / (tp + fp + fn)


def problem(rng, n, bags, choices=2):
    """A model, its table of features, labels and a first point."""
    y = np.arange(n) < rng.integers(1, n)
    phi = rng.normal(size=(n, 2, choices, 3))
    phi[y, 1, 0, 0] += 2
    if not bags:
        return Table(phi), phi, y, rng.normal(size=3)
    phi[..., -1], phi[:, 0] = 1, 0
    model = Bags(phi[:, 1, :, :-1].reshape(-1, 2).copy(), np.arange(n + 1) * choices)
    return model, phi, y, rng.normal(size=3)


@settings(max_examples=25)
@given(SEEDS, st.booleans(), st.sampled_from([None, jaccard_loss]), st.sampled_from([1, 3]))
def test_objectives_equal_enumeration_of_labellings_and_choices(seed, bags, loss, weight):
    model, phi, y, w0 = problem(np.random.default_rng(seed), 4, bags)
    if bags and loss is None:
        descent = bag_svm(model, y, w0, Penalty(2, 1.5, weight), 1e-3, 50)
    else:
        keywords = {"C": 2, "beta": 1.5, "loss": loss, "positive_weight": weight}
        descent = optimize.latent_svm(model, y, w0, **keywords)
    expected = [twins.latent_objective(w, phi, y, 2, 1.5, weight, loss) for w in (w0, descent.w)]
    assert descent.objectives[[0, -1]] == pytest.approx(expected)
    assert descent.converged


@given(SEEDS, st.booleans())
def test_the_bound_touches_the_objective_and_revised_planes_stay_under_it(seed, bags):
    rng = np.random.default_rng(seed)
    model, _, y, first = problem(rng, 10, bags, choices=3)
    objective = LatentObjective(model, y, Penalty(0.7, 2, 1.5), None)
    bound = BagSurrogate(objective, model, first) if bags else Surrogate(objective, first)
    second, *points = rng.normal(size=(5, 3))
    planes = [bound(w) for w in points]
    revision = bound.move(second)
    assert bound(second).objective(second) == pytest.approx(objective(second))
    for w in points:
        height = bound(w).objective(w)
        assert height >= objective(w) - 1e-9
        for plane in planes:
            assert plane.objective(w) + revision(plane.coefficients) @ w <= height + 1e-9


@settings(max_examples=40)
@given(SEEDS, st.booleans(), st.sampled_from([1, 2, 5, 2000]))
def test_the_true_objective_never_rises_however_starved_the_solver(monkeypatch, seed, bags, planes):
    monkeypatch.setattr(latent, "_PLANES_PER_ROUND", planes)
    model, _, y, w0 = problem(np.random.default_rng(seed), 20, bags, choices=3)
    objective = LatentObjective(model, y, Penalty(1, 1), None)
    # Without majorize_minimize in between, which would hide a rise of rounding size.
    bound = BagSurrogate(objective, model, w0) if bags else Surrogate(objective, w0)
    rounds, w, values = latent._Rounds(objective, bound, w0, 1e-3), w0, []
    for _ in range(6):
        scores = model.best(w, 1)[0] - model.best(w, 0)[0]
        values.append(twins.linear_objective(w, scores, y, 1, 1, 1))
        w = rounds(w)
    assert (np.diff(values) <= 1e-10).all()


@pytest.mark.parametrize(
    ("form", "labels"), [(np.asarray, 2), (sparse.csr_array, 1), (sparse.csr_array, 3)]
)
def test_wide_bags_descend_as_they_would_on_the_features(monkeypatch, rng, form, labels):
    X = rng.normal(size=(24, 80)) * (rng.random((24, 80)) < 0.2)
    bags = Bags(form(X), np.arange(0, 25, 3))
    y = rng.random(8 * labels) < 0.4
    w0 = rng.normal(size=81 * labels)  # Outside the span of the instances.
    on_features = bag_svm(bags, y, w0, Penalty(1, 1), 1e-6, 50)
    monkeypatch.setattr(examples, "_FEWEST_WEIGHTS", 0)
    assert WideBags.suit(bags, w0)
    wide = bag_svm(bags, y, w0, Penalty(1, 1), 1e-6, 50)
    assert wide.converged
    assert wide.w == pytest.approx(on_features.w, abs=5e-3)
    for w, objective in zip((w0, wide.w), wide.objectives[[0, -1]], strict=True):
        scores = (np.c_[X, np.ones(24)] @ w.reshape(81, -1)).reshape(8, 3, -1).max(axis=1)
        assert objective == pytest.approx(twins.linear_objective(w, scores.ravel(), y, 1, 1, 1))


def test_a_starved_solver_does_not_claim_convergence(monkeypatch, rng):
    monkeypatch.setattr(latent, "_PLANES_PER_ROUND", 1)
    model, _, y, w0 = problem(rng, 30, bags=False)
    assert not optimize.latent_svm(model, y, w0, tol=1e-6, max_iter=3).converged


def test_without_choices_it_is_the_convex_svm(rng):
    model, phi, y, w0 = problem(rng, 7, bags=False, choices=1)
    optimum = twins.quadratic_programme(phi[:, 1, 0] - phi[:, 0, 0], y, 1, 2, 1.5)
    descent = optimize.latent_svm(model, y, w0, beta=2, positive_weight=1.5, tol=1e-6)
    assert descent.objectives[-1] == pytest.approx(optimum, rel=3e-6)


@pytest.mark.compiled
def test_the_motif_example_finds_its_motif():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "motif.py"))
    motif, score, located = example["run"]()
    assert motif == example["MOTIF"]
    assert min(score, located) > 0.85


class Inconsistent(Table):
    def features(self, latent, label, weights):
        return 2 * super().features(latent, label, weights)


class ScoresOnly(Table):
    def best(self, w, label):
        return super().best(w, label)[0]


PHI = np.arange(12.0).reshape(3, 2, 1, 2)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"y": [1, 1, 1]}, ValueError, "only one class"),
        ({"y": [0, 1, 2]}, ValueError, "y has the labels 0, 1, 2"),
        ({"y": [0, 1]}, ValueError, r"one for each label in y, must have shape \(2,\)"),
        ({"w0": [[1, 1]]}, ValueError, "w0 must be 1-D"),
        ({"C": 0}, ValueError, "C must be in"),
        ({"model": PHI}, TypeError, r"model\.best must be a function"),
        ({"model": Table(PHI * np.nan)}, ValueError, "must be finite"),
        ({"model": Inconsistent(PHI)}, ValueError, "disagree for label 0"),
        ({"model": ScoresOnly(PHI)}, TypeError, r"must return \(scores, latent\)"),
        ({"loss": "f1"}, TypeError, "loss must be a function"),
        ({"loss": lambda *counts: 1.0}, ValueError, "one value for each set of counts"),
        ({"loss": lambda tp, *_: np.where(tp, 0, np.nan)}, ValueError, "nan at tp=0, fp=0, fn=1"),
    ],
)
def test_bad_input(changes, error, message):
    with pytest.raises(error, match=message):
        optimize.latent_svm(**{"model": Table(PHI), "y": [0, 1, 0], "w0": [1, 1]} | changes)
