"""What the training benchmarks share: their flags, a cache, timing, and the tuning of a rival."""

import argparse
import json
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import fbeta


def parse_arguments(description, tables):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", default=tables, help=f"any of {', '.join(tables)}")
    parser.add_argument("--data", required=True, metavar="FOLDER")
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keep the rivals' results")
    warnings.simplefilter("ignore")
    return parser.parse_args()


def cached(folder, key, compute, *arguments):
    """``compute(*arguments)``, or what an earlier run left in `folder`. It is for rivals only."""
    if folder is None:
        return compute(*arguments)
    path = folder / f"{key}.json"
    if not path.exists():
        result = compute(*arguments)
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result, default=lambda array: array.tolist()))
    return json.loads(path.read_text())


def timed(call, *arguments):
    """The result of a call, and its processor time."""
    start = time.process_time()
    result = call(*arguments)
    return result, time.process_time() - start


def least_times(*calls, repeats):
    """Each call's least processor time. They take turns, so that drift hits all alike."""
    return np.min([[timed(call)[1] for call in calls] for _ in range(repeats)], axis=0)


def held_out_scores(model, X, y):
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return cross_val_predict(model, X, y, cv=folds, method="decision_function")


class Rival:
    """A model whose C is searched on five folds, as ours is."""

    def __init__(self, model, candidates, X, y):
        self.model = model
        self.candidates = candidates
        self.X = X
        self.y = y
        self.held_out = cache(lambda C: held_out_scores(clone(model).set_params(C=C), X, y))

    def for_f1(self, patience=None):
        """Its `predict`, with the C and the threshold of the best F1.

        With `patience`, the search ends as ours does, after that many worse values in a row.
        """
        rules = {}
        worse = 0
        for C in self.candidates:
            rules[C] = fbeta.tune(self.y, self.held_out(C))
            best = max(rules, key=lambda C: rules[C].tuning_score)
            worse = worse + 1 if rules[C].tuning_score < rules[best].tuning_score else 0
            if worse == patience:
                break
        fitted = self._fit(best)
        return lambda new: rules[best].predict(fitted.decision_function(new))

    def for_accuracy(self):
        """Its own `predict`, with the C of the best accuracy."""
        best = max(self.candidates, key=lambda C: np.mean((self.held_out(C) >= 0) == self.y))
        return self._fit(best).predict

    def _fit(self, C):
        return clone(self.model).set_params(C=C).fit(self.X, self.y)
