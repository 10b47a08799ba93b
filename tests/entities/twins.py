"""Entities, the slow and obvious way."""

import itertools
import math
from collections import Counter

SCHEMES = {"IOB1": "BI", "IOB2": "BI", "BIOES": "BIES", "BILOU": "BILU"}


def tags_of(scheme, types):
    return ["O", *(f"{prefix}-{kind}" for kind in types for prefix in SCHEMES[scheme])]


def read(tags):
    """The start, stop and type of each entity in one sentence, as conlleval finds them."""
    entities = []
    previous = "O"
    for at, tag in enumerate(tags):
        if tag[0] in "IEL" and previous[0] in "BI" and previous[2:] == tag[2:]:
            entities[-1] = (entities[-1][0], at + 1, tag[2:])
        elif tag != "O":
            entities.append((at, at + 1, tag[2:]))
        previous = tag
    return entities


def write(entities, length, scheme):
    tags = ["O"] * length
    for start, stop, kind in entities:
        prefixes = ["B"] + ["I"] * (stop - start - 1)
        if scheme == "IOB1" and (start == 0 or tags[start - 1][2:] != kind):
            prefixes[0] = "I"
        if scheme in ("BIOES", "BILOU"):
            last, single = SCHEMES[scheme][2:]
            prefixes[-1] = last if stop - start > 1 else single
        tags[start:stop] = [f"{prefix}-{kind}" for prefix in prefixes]
    return tags


def is_valid(tags, scheme):
    return list(tags) == write(read(tags), len(tags), scheme)


def chances(proba, names, scheme):
    """The chance of each entity in one sentence, by listing all the valid sequences."""
    totals = Counter()
    everything = 0
    for positions in itertools.product(range(len(names)), repeat=len(proba)):
        tags = [names[at] for at in positions]
        if is_valid(tags, scheme):
            weight = math.prod(row[at] for row, at in zip(proba, positions, strict=True))
            everything += weight
            totals.update(dict.fromkeys(read(tags), weight))
    return {entity: weight / everything for entity, weight in totals.items()}
