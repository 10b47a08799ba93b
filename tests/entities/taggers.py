"""Simulated sentences, and a tagger's logits for them."""

import numpy as np

from tests.entities import twins

TYPES = ("PER", "LOC", "ORG")


def sentence(rng, scheme, types=TYPES):
    length = rng.integers(1, 12)
    entities = []
    at = 0
    while at < length:
        stop = min(at + rng.geometric(0.6), length)
        if rng.random() < 0.3:
            entities.append((at, stop, str(rng.choice(types))))
        at = stop
    return twins.write(entities, length, scheme)


def tagged(count, scheme="IOB2", seed=0, types=TYPES, skill=4.0):
    """The true tags, the logits and the tags' names. The tagger is too keen on the first type."""
    rng = np.random.default_rng(seed)
    names = twins.tags_of(scheme, TYPES)
    bias = np.array([1.5 * name.endswith(TYPES[0]) for name in names])
    truth = [sentence(rng, scheme, types) for _ in range(count)]
    logits = []
    for tags in truth:
        is_true = np.array(tags)[:, None] == names
        logits.append(skill * is_true + bias + rng.normal(size=is_true.shape))
    return truth, logits, names


def in_pieces(truth, logits, names):
    """As Transformers has them: positions, with -100 for a first token, pieces and padding."""
    rng = np.random.default_rng(0)
    labels = np.full((len(truth), 24), -100)
    padded = 5 * rng.normal(size=(*labels.shape, len(names)))
    for row, (tags, scores) in enumerate(zip(truth, logits, strict=True)):
        places = rng.integers(1, 3, len(tags)).cumsum()
        labels[row, places] = list(map(names.index, tags))
        padded[row, places] = scores
    return labels, padded


def argmax(logits, names):
    return [[names[at] for at in scores.argmax(axis=1)] for scores in logits]
