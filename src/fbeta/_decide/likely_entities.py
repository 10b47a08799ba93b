"""The chance of each entity, from those of the words' tags, and `decide` for entities.

The words' tags count as independent, given that together they are a valid sequence. The
forward-backward algorithm then sums over all the sequences that hold an entity.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fbeta._core.arithmetic import ratio
from fbeta._core.conflicts import Claims, survivors
from fbeta._core.jit import bare_kernel
from fbeta._core.measures import Overlap
from fbeta._core.types import Bools, Floats
from fbeta._data.tag_schemes import Entities, TagScheme
from fbeta._data.tag_task import TagTask
from fbeta._decide.best_survivors import decide_survivors
from fbeta._decide.decision import Decision

# An entity that is less likely than this is no candidate.
_LEAST_CHANCE = 1e-4
# No tag is ruled out, or a tagger that is sure of an invalid sequence would leave no valid one.
_LEAST_TAG_CHANCE = 1e-30
# Whole sentences are taken about so many words at a time, so that the sums stay in cache.
_BATCH_WORDS = 1 << 13


def candidate_entities(task: TagTask, sharpness: float = 1.0) -> tuple[Entities, Floats]:
    """Return the entities that may be true, in order of start, stop and type, and their chances.

    The tags' log-probabilities are first multiplied by the `sharpness`.
    """
    proba = task.class_probabilities()
    firsts = np.flatnonzero(task.is_first)
    starts = firsts[np.diff(firsts // _BATCH_WORDS, prepend=0) > 0].tolist()

    found = []
    for start, stop in pairwise([0, *starts, len(task.is_first)]):
        own = proba[:, start:stop]
        peaks = own.max(axis=0)
        sharpened = ratio(own, peaks) ** sharpness
        sharpened[task.scheme.outside, peaks == 0] = 1  # A word with only zeros is padding.
        entities, chances = _candidates(task.scheme, sharpened.T, task.is_first[start:stop])
        found.append((entities.starts + start, entities.stops + start, entities.types, chances))
    *fields, chances = map(np.concatenate, zip(*found, strict=True))
    return Entities(*fields), chances


def _candidates(scheme: TagScheme, proba: Floats, is_first: Bools) -> tuple[Entities, Floats]:
    # A certain "O" before each sentence, and after the last, makes one sequence of them all.
    places = np.arange(len(is_first)) + is_first.cumsum()
    weights = np.zeros((places.max(initial=0) + 2, len(scheme.tags)))
    weights[:, scheme.outside] = 1
    weights[places] = np.maximum(proba, _LEAST_TAG_CHANCE)

    before = np.zeros(weights.shape)
    after = np.ones(weights.shape)
    _forward_backward(weights, (scheme.breaks | scheme.continuations).astype(float), before, after)

    # These sum over all the ways to reach a word's tag with no entity open, and to leave it so.
    entering = np.roll(before, 1, axis=0) @ scheme.breaks * weights
    leaving = np.roll(weights * after, -1, axis=0) @ scheme.breaks.T

    of_one_word = (entering * leaving) @ scheme.marking()
    starts, types = np.nonzero(of_one_word >= _LEAST_CHANCE)
    found = [(starts, starts + 1, types, of_one_word[starts, types])]

    # Longer entities grow by a word at a time, for as long as they are likely enough to go on.
    inner = weights @ scheme.marking("I")
    closing = (weights * leaving) @ scheme.marking("IE")
    onward = (weights * after) @ scheme.marking("IE")
    opening = entering @ scheme.marking("BI")
    starts, types = np.nonzero(opening[:-1] * onward[1:] >= _LEAST_CHANCE)
    lasts = starts + 1
    so_far = opening[starts, types]
    while len(starts):
        found.append((starts, lasts + 1, types, so_far * closing[lasts, types]))
        so_far = so_far * inner[lasts, types]
        go_on = so_far * onward[lasts + 1, types] >= _LEAST_CHANCE
        starts, lasts, types, so_far = starts[go_on], lasts[go_on] + 1, types[go_on], so_far[go_on]

    starts, stops, types, chances = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((types, stops, starts))
    order = order[chances[order] >= _LEAST_CHANCE]
    first_words = np.searchsorted(places, starts[order])
    entities = Entities(first_words, first_words + (stops - starts)[order], types[order])
    return entities, np.minimum(chances[order], 1)


@bare_kernel
def _forward_backward(weights: Floats, allowed: Floats, before: Floats, after: Floats) -> None:
    """Sum the valid sequences up to and including each word's tag, and those that follow it.

    Each word's weights are rescaled in place, so that ``before * after`` is the tag's chance.
    """
    length, tags = weights.shape
    for tag in range(tags):
        before[0, tag] = weights[0, tag]
    for word in range(1, length):
        total = 0.0
        for tag in range(tags):
            for previous in range(tags):
                before[word, tag] += before[word - 1, previous] * allowed[previous, tag]
            before[word, tag] *= weights[word, tag]
            total += before[word, tag]
        for tag in range(tags):
            before[word, tag] /= total
            weights[word, tag] /= total

    for word in range(length - 1, 0, -1):
        for previous in range(tags):
            total = 0.0
            for tag in range(tags):
                total += allowed[previous, tag] * weights[word, tag] * after[word, tag]
            after[word - 1, previous] = total


def without_overlaps(entities: Entities, chances: Floats) -> Bools:
    """Mark the entities that share no word with a likelier one that is marked."""
    return survivors(chances, Claims.of_ranges(entities.starts, entities.stops))


def decide_entities(task: TagTask, objective: Overlap) -> Decision:
    """Return the tag of each word, and what each type or all together expect."""
    if objective.warns or objective.leaves_sets_out:  # Text without an entity is common.
        objective = replace(objective, zero_division=1.0)
    entities, chances = candidate_entities(task)
    survives = without_overlaps(entities, chances)

    # Under "micro", the types that count are one set, and each of the others is one more.
    is_pooled = task.counted_types & (task.average == "micro")
    set_of_type = np.where(is_pooled, -1, np.arange(len(is_pooled)))
    is_selected = np.zeros(len(chances), bool)
    outcomes = {}
    for number in np.unique(set_of_type):
        own = set_of_type[entities.types] == number
        is_selected[own], expected = decide_survivors(chances[own], survives[own], objective)
        outcomes[number] = expected, is_selected[own].sum(), chances[own].sum()

    numbers = np.unique(set_of_type[task.counted_types])
    expected, counts, mass = np.array([outcomes[number] for number in numbers]).T
    # A type has a part in the mean if it is predicted, or else as surely as it is true.
    shares = mass if task.average == "weighted" else np.where(counts, 1, -np.expm1(-mass))
    tags = task.scheme.write(entities.take(is_selected), task.is_first)
    return Decision(
        selected=tags[:, None] == np.arange(task.channels),
        labels=task.classes.labels[tags],
        expected=objective.mean(expected, shares if shares.any() else None),
        exact=False,
        set_keys=np.arange(1) if task.average == "micro" else np.array(task.scheme.types)[numbers],
        set_expected=expected,
        set_counts=counts.astype(np.intp),
    )


def decision_for_tokens(decision: Decision, task: TagTask) -> Decision:
    """Lay out the words' decision as the user's tokens were. Any other token is outside."""
    words = task.words
    outside = task.scheme.outside
    selected = words.restore(decision.selected, np.arange(task.channels) == outside)
    if task.classes.given_axis != -1:
        is_list = isinstance(selected, list)
        selected = [each.T for each in selected] if is_list else selected.swapaxes(-1, -2)
    labels = words.restore(decision.labels, task.classes.labels[outside])
    return replace(decision, selected=selected, labels=labels)
