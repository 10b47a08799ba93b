"""LatentFBetaSVC on multiple-instance data, beside models of pooled features and of instances.

python benchmarks/train_bags.py --data FOLDER [--cache FOLDER] [bags] [relations]
"""

import numpy as np
from harness import load_dataset, publish
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, RepeatedStratifiedKFold
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from summaries import worst_case
from train_shared import Rival, cached, parse_arguments

import fbeta

ONE_LABEL = ("musk1", "musk2", "elephant", "fox", "tiger")
MULTI_LABEL = ("gids_subset", "riedel_nyt_subset", "miml_birds")
RECOMMENDED = {"kernel": "rbf", "pooling": "auto", "standardize": True}
# Six values a factor of 4 apart, as ours are.
RIVALS = [
    (LogisticRegression(max_iter=1000), 4.0 ** np.arange(-4, 2)),
    (SVC(), 4.0 ** np.arange(-1, 5)),
]
RIVAL_NAMES = [
    "Logistic regression for F1",
    "Logistic regression for accuracy",
    "`SVC` for F1",
    "`SVC` for accuracy",
]


def scaled_bags(data, train):
    """All the bags, scaled by the instances of the training bags."""
    X = data["X"].astype(float)
    scaler = TfidfTransformer() if sparse.issparse(X) else StandardScaler()
    X = scaler.fit(X[np.isin(data["bag"], train)]).transform(X)
    return [X[data["bag"] == bag] for bag in range(data["bag"].max() + 1)]


def stacked(bags):
    stack = sparse.vstack if sparse.issparse(bags[0]) else np.vstack
    return stack(bags), np.array([bag.shape[0] for bag in bags])


def instance_scores(bags, Y, new):
    """Logistic regression with each bag's labels on all its instances; a bag scores as its best."""
    (X, sizes), (new_X, new_sizes) = stacked(bags), stacked(new)
    scores = np.full((new_X.shape[0], Y.shape[1]), -100.0)
    for label in np.flatnonzero(Y.any(axis=0)):
        model = LogisticRegression(max_iter=1000).fit(X, np.repeat(Y[:, label], sizes))
        scores[:, label] = model.decision_function(new_X)
    return np.maximum.reduceat(scores, np.cumsum(new_sizes) - new_sizes)


def baseline(bags, Y, new):
    """The instance-level model with a threshold tuned out of fold, as ours has."""
    held_out = np.empty(Y.shape)
    for train, test in KFold(5, shuffle=True, random_state=0).split(Y):
        held_out[test] = instance_scores(take(bags, train), Y[train], take(bags, test))
    return fbeta.tune(Y, held_out, average="micro").predict(instance_scores(bags, Y, new))


def take(bags, indices):
    return [bags[index] for index in indices]


def pooled_rivals(data, train, test):
    """Each rival's prediction, in the order of RIVAL_NAMES."""
    y = data["y"] == 1
    bags = scaled_bags(data, train)
    pooled = np.array([np.r_[bag.mean(axis=0), bag.max(axis=0)] for bag in bags])
    pooled = StandardScaler().fit(pooled[train]).transform(pooled)
    guesses = []
    for model, candidates in RIVALS:
        rival = Rival(model, candidates, pooled[train], y[train])
        guesses += [predict(pooled[test]) for predict in (rival.for_f1(), rival.for_accuracy())]
    return guesses


def one_label(arguments, name):
    """Our accuracy and F1, and then each rival's."""
    data = load_dataset(arguments.data, name)
    y = data["y"] == 1
    bags = [data["X"][data["bag"] == bag].astype(float) for bag in range(len(y))]
    splitter = RepeatedStratifiedKFold(n_splits=10, n_repeats=2, random_state=0)
    folds = []
    for number, (train, test) in enumerate(splitter.split(data["y"], data["y"])):
        ours = fbeta.LatentFBetaSVC(**RECOMMENDED).fit(take(bags, train), y[train])
        rivals = cached(arguments.cache, f"bags-{name}-{number}", pooled_rivals, data, train, test)
        folds.append([y[test], ours.predict(take(bags, test)), *rivals])
    truth, *guesses = np.hstack(folds)
    return [[np.mean(truth == guess), fbeta.score(truth, guess)] for guess in guesses]


def bags_table(arguments):
    def means(scores):
        return [f"{mean:.1f}" for mean in scores.mean(axis=0)]

    by_data_set = 100 * np.array([one_label(arguments, name) for name in ONE_LABEL])
    ours, *rivals = by_data_set.swapaxes(0, 1)
    rows = [["`LatentFBetaSVC`", *means(ours), "", ""]]
    for name, scores in zip(RIVAL_NAMES, rivals, strict=True):
        worst = [worst_case(leads, ONE_LABEL) for leads in (ours - scores).T]
        rows.append([name, *means(scores), *worst])
    header = ["Learner", "Accuracy", "F1", "Our least lead in accuracy", "in F1"]
    publish("training.md", "bags", header, rows)


def many_labels(arguments, name):
    data = load_dataset(arguments.data, name)
    Y = data["Y"] == 1
    splits = list(KFold(3, shuffle=True, random_state=0).split(Y))
    if "is_train" in data:
        splits = [(np.flatnonzero(data["is_train"]), np.flatnonzero(data["is_train"] == 0))]
    folds = []
    for number, (train, test) in enumerate(splits):
        bags = scaled_bags(data, train)
        known = take(bags, train)
        new = take(bags, test)
        ours = fbeta.LatentFBetaSVC(average="micro").fit(known, Y[train]).predict(new)
        key = f"relations-{name}-{number}"
        folds.append([Y[test], ours, cached(arguments.cache, key, baseline, known, Y[train], new)])
    truth, *guesses = np.concatenate(folds, axis=1)
    scores = [fbeta.score(truth, guess, average="micro") for guess in guesses]
    return [name, f"{len(Y):,}", *(f"{100 * score:.1f}" for score in scores)]


def main():
    arguments = parse_arguments(__doc__, ["bags", "relations"])
    if "bags" in arguments.tables:
        bags_table(arguments)
    if "relations" in arguments.tables:
        rows = [many_labels(arguments, name) for name in MULTI_LABEL]
        header = ["Data", "Bags", "`LatentFBetaSVC`", "Baseline"]
        publish("training.md", "relations", header, rows)


if __name__ == "__main__":
    main()
