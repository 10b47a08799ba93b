"""A problem for each way to say what a set is: labels, probabilities and keywords."""

import numpy as np
from scipy import special

from fbeta._assess.held_out import tune_with_held_out


def held_out(y, scores, **keywords):
    """What `fbeta tune` prints first."""
    return tune_with_held_out(y, scores, **keywords).held_out


def labelled(rng, shape):
    """Rows differ in difficulty, so the items of a row are not independent."""
    ease = rng.uniform(0.2, 3, (shape[0], *[1] * (len(shape) - 1)))
    proba = special.expit(rng.normal(size=shape) * ease - 1)
    return rng.random(shape) < proba, proba


def classified(rng, shape):
    proba = rng.dirichlet([1, 0.5, 0.3], shape)
    return (rng.random((*shape, 1)) > proba.cumsum(axis=-1)).sum(axis=-1), proba


def binary_cases(rng, n):
    return {
        "binary": (*labelled(rng, (n,)), {}),
        "jaccard": (*labelled(rng, (n,)), {"metric": "jaccard"}),
        "weights": (*labelled(rng, (n,)), {"sample_weight": rng.uniform(0, 3, n), "beta": 2}),
        "macro": (*labelled(rng, (n, 4)), {"average": "macro"}),
        "micro": (*labelled(rng, (n, 4)), {"average": "micro", "beta": 0.5}),
        "weighted": (*labelled(rng, (n, 4)), {"average": "weighted"}),
        "samples": (*labelled(rng, (n, 4)), {"average": "samples"}),
        "images": (*labelled(rng, (n, 2, 3, 3)), {"axis": (-2, -1)}),
        "channels": (*labelled(rng, (n, 2, 3)), {"axis": (0, 2)}),
    }


NAMES = list(binary_cases(np.random.default_rng(0), 1))
