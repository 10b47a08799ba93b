"""Held-out F1 of the direct learners beside logistic regression, LinearSVC and an RBF SVC.

python benchmarks/train_quality.py --data FOLDER [--cache FOLDER] [TABLE ...]
"""

import numpy as np
from harness import load_dataset, publish
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from summaries import worst_case
from train_shared import Rival, cached, held_out_scores, parse_arguments, timed

import fbeta

# Of a set with several labels, the commonest one that is true of under a quarter of the rows.
DATASETS = [
    "mammography",
    "oil_spill",
    "satimage",
    "abalone19",
    "page_blocks",
    "wine_quality_white",
    "yeast",
    "scene",
    "emotions",
    "medical",
    "enron",
    "reuters_modapte",
]
BINARY = DATASETS[:4]
# On mammography, from an independent cutting-plane solver. SVM-perf agrees at beta = 1.
REFERENCE_OPTIMA = {0.5: "296.650", 1: "475.049", 2: "1191.985"}
DENSE = [*BINARY, "page_blocks", "wine_quality_white", "yeast", "scene", "emotions"]
UNITS_LEARNERS = {
    "`FBetaSVC`": fbeta.FBetaSVC(),
    '`FBetaSVC(kernel="rbf")`': fbeta.FBetaSVC(kernel="rbf"),
    "`FBetaLogisticRegression`": fbeta.FBetaLogisticRegression(),
}
LEARNERS = [
    "Logistic regression",
    "Logistic regression, tuned",
    "`LinearSVC`",
    "`LinearSVC`, tuned",
    "`FBetaSVC`, untuned",
    "`FBetaSVC`",
    "`FBetaLogisticRegression`",
]
BASELINE = LEARNERS[1]


def binary_problem(folder, name):
    data = load_dataset(folder, name)
    labels = data["Y"] == 1 if "Y" in data else data["y"][:, None] == np.unique(data["y"])
    shares = labels.mean(axis=0)
    return data["X"].astype(float), labels[:, np.where(shares < 0.25, shares, 0).argmax()]


def splits(X, y):
    """Scaled training and test rows, with their labels. Small sets are split three times over."""
    repeats = 3 if len(y) < 1000 else 1
    splitter = RepeatedStratifiedKFold(n_splits=4, n_repeats=repeats, random_state=0)
    for train, test in splitter.split(X, y):
        scaler = StandardScaler() if isinstance(X, np.ndarray) else TfidfTransformer()
        yield scaler.fit_transform(X[train]), y[train], scaler.transform(X[test]), y[test]


def linear_rivals(known, y, new, truth):
    """The F1 of the first four LEARNERS."""
    guesses = []
    for peer in (LogisticRegression(max_iter=1000), LinearSVC(random_state=0)):
        scores = clone(peer).fit(known, y).decision_function(new)
        guesses += [scores >= 0, fbeta.tune(y, held_out_scores(peer, known, y)).predict(scores)]
    return [fbeta.score(truth, guess) for guess in guesses]


def linear_learners(known, y, new, truth):
    """The F1 of the other three."""
    svc = fbeta.FBetaSVC().fit(known, y)
    raw = svc.decision_function(new) + svc.threshold_ >= 0
    smooth = fbeta.FBetaLogisticRegression().fit(known, y)
    return [fbeta.score(truth, raw), svc.score(new, truth), smooth.score(new, truth)]


def kernel_fold(known, y, new, truth):
    """The F1 of the recommended call and of a tuned RBF SVC, and then their seconds to fit."""
    ours, our_time = timed(fbeta.FBetaSVC(kernel="rbf").fit, known, y)
    theirs, their_time = timed(Rival(SVC(), 4.0 ** np.arange(6), known, y).for_f1, 2)
    return [ours.score(new, truth), fbeta.score(truth, theirs(new)), our_time, their_time]


def kernel(arguments):
    """Nothing here is cached, since the times must come from one run."""
    scores = []
    for name in BINARY:
        X, y = binary_problem(arguments.data, name)
        fbeta.FBetaSVC(kernel="rbf", n_components=20, tol=0.1).fit(X, y)  # Loads the compiled code.
        results = np.mean([kernel_fold(*split) for split in splits(X, y)], axis=0)
        scores.append(results[:2])
        times = [f"{seconds:.1f} s" for seconds in results[2:]]
        yield [name, f"{len(y):,}", *(f"{100 * score:.1f}" for score in scores[-1]), *times]
    yield ["**mean**", "", *(f"{100 * score:.1f}" for score in np.mean(scores, axis=0)), "", ""]


def quality(arguments):
    scores = []
    for name in DATASETS:
        X, y = binary_problem(arguments.data, name)
        folds = []
        for number, split in enumerate(splits(X, y)):
            rivals = cached(arguments.cache, f"quality-{name}-{number}", linear_rivals, *split)
            folds.append(rivals + linear_learners(*split))
        scores.append(100 * np.mean(folds, axis=0))
    by_learner = dict(zip(LEARNERS, np.transpose(scores), strict=True))
    for learner, each in by_learner.items():
        worst = "" if learner == BASELINE else worst_case(each - by_learner[BASELINE], DATASETS)
        yield [learner, f"{each.mean():.1f}", worst]


def scores_on_raw_features(folder, model):
    """The model's F1 on each dense data set."""
    splitter = RepeatedStratifiedKFold(n_splits=4, n_repeats=1, random_state=0)
    problems = [binary_problem(folder, name) for name in DENSE]
    return np.array([100 * cross_val_score(model, X, y, cv=splitter).mean() for X, y in problems])


def units(arguments):
    """The features as they come, under each setting of `standardize`."""
    for learner, model in UNITS_LEARNERS.items():
        never, auto, always = (
            scores_on_raw_features(arguments.data, clone(model).set_params(standardize=setting))
            for setting in (False, "auto", True)
        )
        means = [f"{scores.mean():.1f}" for scores in (never, auto, always)]
        yield [learner, *means, worst_case(auto - np.maximum(never, always), DENSE)]


def optima(arguments):
    X, y = binary_problem(arguments.data, "mammography")
    X = StandardScaler().fit_transform(X)
    for beta, reference in REFERENCE_OPTIMA.items():
        model = fbeta.FBetaSVC(beta=beta, tol=1e-6, tune_threshold=False).fit(X, y)
        yield [beta, reference, f"{model.objective_:.3f}"]


TABLES = {
    "units": (units, ["Learner", "`False`", '`"auto"`', "`True`", '`"auto"` at worst']),
    "kernel": (kernel, ["Data", "Rows", "Our F1", "`SVC`'s F1", "Our time", "`SVC`'s time"]),
    "optima": (optima, ["beta", "Reference", "Ours"]),
    "quality": (quality, ["Learner", "Mean F1", "Against tuned logistic regression, at worst"]),
}


def main():
    arguments = parse_arguments(__doc__, list(TABLES))
    for name in arguments.tables:
        rows, header = TABLES[name]
        publish("training.md", name, header, rows(arguments))


if __name__ == "__main__":
    main()
