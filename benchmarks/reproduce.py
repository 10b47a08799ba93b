"""The study of Ye, Chai, Lee and Chieu (ICML 2012), with the package's public functions."""

import argparse
import warnings
from typing import NamedTuple

import numpy as np
from harness import DOCS, load_dataset, publish
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import PolynomialFeatures

import fbeta

PAGE = "reproduction.md"


class Setting(NamedTuple):
    separation: float = 4
    offset: float = 0
    dimensions: int = 10
    prevalence: float = 0.5
    training_rows: int = 1000

    def draw(self, rng, n):
        """Features, labels and true probabilities, from two unit Gaussians."""
        y, unit = rng.random(n) < self.prevalence, (4 * self.dimensions) ** -0.5
        centres = unit * (self.offset + np.where(y, self.separation, -self.separation))
        X = rng.normal(size=(n, self.dimensions)) + centres[:, None]
        along = (X - unit * self.offset).sum(axis=1) / self.dimensions**0.5
        return X, y, expit(self.separation * along + logit(self.prevalence))

    def best_f1(self):
        """The population's best F1: `tune` on a fine grid, weighted by each class's density."""
        grid, half = np.linspace(-12, 12, 240_001), self.separation / 2
        weights = np.append(
            (1 - self.prevalence) * norm.pdf(grid + half), self.prevalence * norm.pdf(grid - half)
        )
        rule = fbeta.tune(np.repeat([0, 1], len(grid)), np.tile(grid, 2), sample_weight=weights)
        return 100 * rule.tuning_score


# Each setting's published ML^E, ML^d and F^d (for R0, R1, R2), then Truth^E and Truth^d.
GAUSSIAN = {
    "default": (
        Setting(),
        "97.87 97.84 96.02 97.84 97.87 96.15 97.62 97.55 96.37 97.87 97.91",
    ),
    "S = 0.4": (
        Setting(separation=0.4),
        "66.86 66.86 63.77 66.32 66.31 63.55 66.03 66.09 65.72 66.39 65.82",
    ),
    "D = 100": (
        Setting(dimensions=100),
        "94.12 94.14 88.05 94.09 94.08 87.86 95.96 95.98 88.23 97.53 97.53",
    ),
    "100 training rows": (
        Setting(training_rows=100),
        "95.43 95.48 91.36 94.78 94.69 91.33 95.55 95.34 91.57 97.80 97.36",
    ),
    "prevalence 0.05": (
        Setting(prevalence=0.05),
        "75.19 90.79 84.07 91.84 90.17 84.21 92.36 89.56 85.21 92.72 92.26",
    ),
    "O = 50": (
        Setting(offset=50),
        "66.01 67.83 96.10 65.44 89.29 96.10 97.04 96.88 97.41 97.87 97.91",
    ),
}
# Where those figures stand: the three methods under each kind of features, and then the rest.
NO_INTERCEPT, LINEAR, QUADRATIC, TRUTH = [0, 3, 6], [1, 4, 7], [2, 5, 8], [9, 10]
# In the other settings the best boundary passes near the origin, so an intercept changes little.
NEEDING_AN_INTERCEPT = "prevalence 0.05", "O = 50"
BOTH_WAYS = ["`decide`", "`tune`"]
REAL = {
    "reuters_modapte": (39.9, 36.6, 37.3),
    "yeast": (48.16, 47.14, 46.61),
    "medical": (51.48, 48.88, 48.45),
    "scene": (68.57, 68.80, 69.05),
    "enron": (21.61, 19.70, 19.24),
}


def f1(y, predicted):
    return 100 * fbeta.score(y, predicted, zero_division=1)


def both_ways(y, p, new_y, new_p):
    """The test F1 of the best expected prediction (E), and of a threshold tuned in training (d)."""
    decided = fbeta.decide(new_p, zero_division=1).selected
    return f1(new_y, decided), f1(new_y, fbeta.tune(y, p).predict(new_p))


def likelihood_both_ways(X, y, new_X, new_y, **options):
    model = LogisticRegression(max_iter=2000, **options).fit(X, y)
    return both_ways(y, model.predict_proba(X)[:, 1], new_y, model.predict_proba(new_X)[:, 1])


def beside(means, published):
    """Each of our figures, with the published one in brackets."""
    pairs = zip(means, published, strict=True)
    return [f"{ours:.1f} ({round(theirs, 1):g})" for ours, theirs in pairs]


def spread(results):
    """The largest standard deviation over the seeds, which lie along the last axis but one."""
    return f"{np.std(results, axis=-2, ddof=1).max():.1f}"


def cells(results, published=None):
    """Each method's mean over the seeds, and then their spread."""
    means = np.mean(results, axis=0)
    figures = beside(means, published) if published else [f"{mean:.1f}" for mean in means]
    return [*figures, spread(results)]


def smooth_learner():
    """On the features as they are, like the likelihood's fit beside it."""
    return fbeta.FBetaLogisticRegression(standardize=False)


def one_draw(setting, seed):
    """The test F1 of each method, in the order of the published figures."""
    rng = np.random.default_rng(seed)
    X, y, p = setting.draw(rng, setting.training_rows)
    new_X, new_y, new_p = setting.draw(rng, 3000)
    by_features = []
    for degree, intercept in (1, False), (1, True), (2, True):
        expand = PolynomialFeatures(degree, include_bias=False).fit_transform
        A, new_A = expand(X), expand(new_X)
        decided, tuned = likelihood_both_ways(A, y, new_A, new_y, fit_intercept=intercept)
        by_features.append([decided, tuned, f1(new_y, smooth_learner().fit(A, y).predict(new_A))])
    return [*np.transpose(by_features).ravel(), *both_ways(y, p, new_y, new_p)]


def gaussian(seeds):
    ours = {}
    published = {}
    for name, (setting, figures) in GAUSSIAN.items():
        ours[name] = np.array([one_draw(setting, seed) for seed in range(seeds)])
        published[name] = np.array(figures.split(), float)

    def row(title, names, columns):
        """The mean of these settings, and the largest deviation within any of them."""
        results = np.array([ours[name][:, columns] for name in names])
        figures = np.mean([published[name][columns] for name in names], axis=0)
        means = beside(results.mean(axis=(0, 1)), figures)
        return [title, *means, *[""] * (columns == TRUTH), spread(results)]

    rows = [row(name, [name], LINEAR) for name in GAUSSIAN]
    rows += [row(f"{name}, no intercept", [name], NO_INTERCEPT) for name in NEEDING_AN_INTERCEPT]
    rows.append(row("all six, quadratic features", GAUSSIAN, QUADRATIC))
    rows.append(row("all six, true probabilities", GAUSSIAN, TRUTH))
    publish(PAGE, "learners", ["Setting", *BOTH_WAYS, "Direct", "SD"], rows)


def small_test_sets(seeds):
    rows = []
    for separation, published in (4, (63.32, 60.71)), (2.5, None):
        setting, results = Setting(separation, prevalence=0.05), []
        for rng in map(np.random.default_rng, range(seeds)):
            _, y, p = setting.draw(rng, 1000)
            results.append(
                np.mean([both_ways(y, p, *setting.draw(rng, 100)[1:]) for _ in range(200)], axis=0)
            )
        rows.append([separation, *cells(results, published)])
    publish(PAGE, "small", ["S", *BOTH_WAYS, "SD"], rows)


def shifted_inputs(seeds):
    setting, results = Setting(), []
    for rng in map(np.random.default_rng, range(seeds)):
        (X, y, p), pool = setting.draw(rng, 5000), setting.draw(rng, 12_000)
        new_X, new_y, new_p = (array[pool[2] < 0.5][:5000] for array in pool)
        results.append([both_ways(y, p, new_y, new_p), likelihood_both_ways(X, y, new_X, new_y)])
    true, fitted = np.swapaxes(results, 0, 1)
    rows = [["true", *cells(true, (38, 21))], ["fitted", *cells(fitted, (36, 11))]]
    publish(PAGE, "shifted", ["Probabilities", *BOTH_WAYS, "SD"], rows)


def wrong_model(seeds):
    setting, means = Setting(2.5, prevalence=0.05), []
    shifts = -4, -1, 0, 1, 4
    for shift in shifts:
        results = []
        for rng in map(np.random.default_rng, range(seeds)):
            (_, y, p), (_, new_y, new_p) = setting.draw(rng, 1000), setting.draw(rng, 3000)
            results.append(
                both_ways(y, expit(logit(p) + shift), new_y, expit(logit(new_p) + shift))
            )
        means.append([f"{mean:.1f}" for mean in np.mean(results, axis=0)])
    publish(PAGE, "wrong", ["Shift", *shifts], zip(BOTH_WAYS, *means, strict=True))


def convergence(seeds):
    import matplotlib.pyplot as plt

    setting, sizes, means = (
        Setting(2.5, prevalence=0.05),
        [10, 30, 100, 300, 1000, 10**4, 10**5],
        [],
    )
    rng = np.random.default_rng(0)
    rule = fbeta.tune(*setting.draw(rng, 10**6)[1:])
    for size in sizes:
        sets = max(seeds, 2 * 10**6 // size)
        y, p = (array.reshape(sets, size) for array in setting.draw(rng, sets * size)[1:])
        options = {"average": "samples", "zero_division": 1}
        predictions = fbeta.decide(p, **options).selected, rule.predict(p)
        means.append([100 * fbeta.score(y, predicted, **options) for predicted in predictions])
    figure, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
    ax.semilogx(sizes, means, "o-", label=["decide", "tuned threshold"])
    ax.axhline(setting.best_f1(), color="grey", linestyle="--", label="best population F1")
    ax.set(xlabel="rows in the test set", ylabel="mean test F1, %")
    ax.legend(frameon=False)
    figure.savefig(DOCS / "images" / "convergence.png", dpi=110)


def real_data(folder):
    rows = []
    for name, published in REAL.items():
        data = load_dataset(folder, name)
        train = data["is_train"].astype(bool) ^ (
            name == "medical"
        )  # They train on its larger part.
        X, Y, results = data["X"].astype(float), data["Y"].astype(bool), []
        for y in Y.T[Y[train].any(axis=0) & Y[~train].any(axis=0)]:
            split = X[train], y[train], X[~train], y[~train]
            decided, tuned = likelihood_both_ways(*split, solver="liblinear", random_state=0)
            smooth = smooth_learner().fit(*split[:2]).predict(split[2])
            results.append([decided, tuned, f1(split[3], smooth)])
        rows.append([name, *beside(np.mean(results, axis=0), published)])
    publish(PAGE, "real", ["Data", *BOTH_WAYS, "Direct"], rows)


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (gaussian, small_test_sets, shifted_inputs, wrong_model, convergence)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        help="a folder of data sets, for the real-data table: see docs/measurements/data.md",
    )
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--only", nargs="+", choices=[*parts, "real_data"])
    arguments = parser.parse_args()
    warnings.simplefilter("once")
    for part in arguments.only or [*parts, *["real_data"] * bool(arguments.data)]:
        real_data(arguments.data) if part == "real_data" else parts[part](arguments.seeds)
