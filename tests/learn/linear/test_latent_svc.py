import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils import estimator_checks

from fbeta import FBetaSVC, LatentFBetaSVC
from tests.learn.margin import twins


def planted(rng, n, labels=1, size=10, features=4, distance=5.0):
    """Bags of noise; a true label shifts one instance along that label's own axis."""
    bags, Y = rng.normal(size=(n, size, features)), rng.random((n, labels)) < 0.35
    witnesses = rng.integers(size, size=(n, labels))
    for bag, label in np.argwhere(Y):
        bags[bag, witnesses[bag, label], label] += distance
    return list(bags), Y.squeeze(), witnesses.squeeze()


@pytest.mark.parametrize("seed", range(3))
def test_one_planted_witness_in_ten_is_recovered(seed):
    rng = np.random.default_rng(seed)
    model = LatentFBetaSVC().fit(*planted(rng, 80)[:2])
    bags, y, witnesses = planted(rng, 300)
    assert np.mean(model.witnesses(bags)[y] == witnesses[y]) > 0.95
    assert model.score(bags, y) > 0.85
    assert (np.diff(model.objectives_) <= 0).all()


@pytest.mark.parametrize("average", ["micro", "macro"])
def test_each_label_has_its_own_witness(rng, average):
    model = LatentFBetaSVC(average=average, tune_threshold=False)
    model.fit(*planted(rng, 80, labels=2, size=5)[:2])
    bags, Y, witnesses = planted(rng, 200, labels=2, size=5)
    assert np.mean(model.witnesses(bags)[Y] == witnesses[Y]) > 0.95
    assert model.score(bags, Y) > 0.85


def test_micro_optimises_f_over_all_pairs_even_with_an_unseen_label(rng):
    bags, Y, _ = planted(rng, 25, labels=2, size=3)
    bags = [bag[: 1 + index % 3] for index, bag in enumerate(bags)]
    Y = np.c_[Y, np.zeros(25, dtype=bool)]
    model = LatentFBetaSVC(average="micro", beta=2, tune_threshold=False).fit(bags, Y)
    scores = np.array([(bag @ model.coef_.T + model.intercept_).max(axis=0) for bag in bags])
    w = np.append(model.coef_, model.intercept_)
    expected = twins.linear_objective(w, scores.ravel(), Y.ravel(), 1, 2, 1)
    assert model.objectives_[-1] == pytest.approx(expected)
    assert model.decision_function(bags) == pytest.approx(scores)


def test_bags_of_one_give_the_plain_svm(rng):
    bags, y, _ = planted(rng, 50, size=1, distance=2)
    plain = FBetaSVC(tune_threshold=False).fit(np.vstack(bags), y)
    latent = LatentFBetaSVC(tune_threshold=False).fit(bags, y)
    assert latent.objective_ == pytest.approx(plain.objective_, rel=2e-3)


def test_every_form_of_bag_gives_the_same_scores(rng):
    bags, y, _ = planted(rng, 30, size=3)
    frames = [pd.DataFrame(bag, columns=list("abcd")) for bag in bags]
    model = LatentFBetaSVC(tune_threshold=False).fit(frames, y)
    forms = [
        np.array(bags),
        pd.Series(bags),
        [bag.tolist() for bag in bags],
        [frame[list("dbca")] for frame in frames],
        [bags[0], *map(sparse.coo_matrix, bags[1:])],
    ]
    for form in forms:
        assert model.decision_function(form) == pytest.approx(model.decision_function(frames))
    refitted = clone(model).fit(list(map(sparse.csr_array, bags)), y)
    assert refitted.objective_ == pytest.approx(model.objective_, rel=0.01)


def test_model_selection_and_pickling(rng):
    bags, y, _ = planted(rng, 45, size=3)
    names, model = np.where(y, "yes", "no"), LatentFBetaSVC(tune_threshold=False)
    assert cross_val_score(model, bags, y, cv=3, scoring="f1").mean() > 0.8
    search = GridSearchCV(model, {"C": [1e-3, 1]}, cv=2).fit(bags, names)
    assert search.best_params_ == {"C": 1}
    assert np.mean(pickle.loads(pickle.dumps(search)).predict(bags) == names) > 0.9


# The other checks all fit a matrix of rows, which is not a list of bags.
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_set_params,
    ],
)
def test_scikit_learn_checks(check):
    check("LatentFBetaSVC", LatentFBetaSVC())
    check(
        "LatentFBetaSVC", LatentFBetaSVC(kernel="rbf", C="auto", pooling="auto", standardize=True)
    )


def test_collapse_is_recovered_from(rng):
    y = np.arange(300) < 15
    bags = rng.normal(size=(300, 1, 2)) + y[:, None, None] * 0.8
    model = LatentFBetaSVC(tune_threshold=False).fit(bags, y)
    assert model.positive_weight_ == 19
    assert (model.coef_ > 0).all()


def test_running_out_of_rounds_warns(rng, capsys):
    with pytest.warns(ConvergenceWarning):
        LatentFBetaSVC(max_iter=1, tune_threshold=False, verbose=1).fit(*planted(rng, 30)[:2])
    assert "converged=False" in capsys.readouterr().out


BAG = np.ones((2, 3))


@pytest.mark.parametrize(
    ("bags", "y", "error", "message"),
    [
        ([BAG, BAG], [1, 1], ValueError, "only one class"),
        ([BAG, BAG[:0]], [0, 1], ValueError, r"X\[1\] is an empty bag"),
        ([[], BAG], [0, 1], ValueError, r"X\[0\] is an empty bag"),
        ([BAG, sparse.csr_array((0, 3))], [0, 1], ValueError, "empty bag"),
        ([BAG, BAG[:, :2]], [0, 1], ValueError, r"X\[0\] has 3 and X\[1\] has 2"),
        ([BAG, [[0, np.nan, 0]]], [0, 1], ValueError, r"X\[1\]\[0, 1\] is nan"),
        ([BAG, sparse.csr_array([[0, 0, np.inf]])], [0, 1], ValueError, r"X\[1\]\[0, 2\] is inf"),
        ([BAG, [["a", "b", "c"]]], [0, 1], TypeError, "must hold numbers"),
        (BAG, [0, 1], ValueError, "use FBetaSVC"),
        (sparse.csr_array(BAG), [0, 1], TypeError, "list of bags"),
        ([BAG, None], [0, 1], TypeError, r"X\[1\] must be"),
        ([], [], ValueError, "no bags"),
        ([BAG, BAG], [0, 1, 1], ValueError, "equally long"),
    ],
)
def test_bad_input(bags, y, error, message):
    with pytest.raises(error, match=message):
        LatentFBetaSVC().fit(bags, y)


def test_prediction_needs_a_fit_on_the_same_features(rng):
    model = LatentFBetaSVC(tune_threshold=False)
    with pytest.raises(NotFittedError):
        model.witnesses([BAG])
    with pytest.raises(ValueError, match=r"X has 3 features, but .* expecting 4"):
        model.fit(*planted(rng, 20, size=2)[:2]).predict([BAG])
