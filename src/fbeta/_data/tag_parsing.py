"""From sentences of tags, or of their scores, to tasks that count whole entities."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fbeta._core.measures import Proportion
from fbeta._core.messages import argument, check_flag, listing
from fbeta._core.sets import Grid
from fbeta._core.types import Data, Ints
from fbeta._data.arguments import Arguments, parse_floors, parse_groups, parse_missed, parse_weights
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Backend
from fbeta._data.classes import ClassAxis, Classes, name_classes, parse_classes
from fbeta._data.conversion import as_array, column_names, dimensions
from fbeta._data.score_scale import check_logits
from fbeta._data.sentences import (
    Sentences,
    TokenLabels,
    Words,
    distinct_texts,
    join_labels,
    join_scores,
    scores_of_words,
    words_where,
)
from fbeta._data.tag_schemes import (
    OUTSIDE,
    TagScheme,
    counting_tokens,
    is_tag,
    suggest_a_scheme,
    type_of_tag,
)
from fbeta._data.tag_task import LabelledTagTask, TagTask
from fbeta._data.task import PER_LABEL_AVERAGES, LabelledTask
from fbeta._data.truth import Truth

_NOT_FOR_ENTITIES = (
    "axis",
    "by",
    "at_most_one",
    "pos_label",
    "presence",
    "none_label",
    "max_rate",
    "min_items",
    "max_items",
)
# One long sentence is cut into draws at every so many words, unless an entity lies there.
_WORDS_A_DRAW = 32
_SAMPLED_ROWS = 100
# Without the truth, a tagger is taken to write IOB1 only if it is this many standard errors surer.
_CLEARLY = 3.0


def counts_entities(arguments: Arguments, *labels: Data, scores: Data = None) -> bool:
    """Tell whether a call is about entities: it says so, or its classes are named as tags."""
    if arguments.spans is not None:
        return check_flag(arguments.spans, "spans")
    if arguments.pos_label is not None:
        return False
    skipped = {*arguments.void_labels, *arguments.ignored_classes}
    if arguments.classes is not None:
        names = parse_classes(arguments.classes).tolist()
        return suggest_a_scheme(_without_markers(names, _both_ways(skipped, names)))
    if arguments.class_axis is not None and suggest_a_scheme(column_names(scores) or ()):
        return True
    # The first sentences usually settle it, which saves a pass over the others.
    samples = [each[:_SAMPLED_ROWS] for each in labels if isinstance(each, list)]
    if any(suggest_a_scheme(distinct_texts(each)) for each in samples):
        return True
    for each in labels:
        names = _without_markers(distinct_texts(each), skipped)
        if suggest_a_scheme(names) or (names and dimensions(each) > 1 and all(map(is_tag, names))):
            return True
    return False


def _without_markers(names: Iterable[Hashable], skipped: set[Hashable]) -> list[Hashable]:
    """Leave out the likes of "[PAD]", if the user has said to skip them."""
    return [name for name in names if is_tag(name) or name not in skipped]


def with_tags_as_classes(arguments: Arguments, y_true: Data, *predictions: Data) -> Arguments:
    """Let ``spans=False`` count the tokens of the same input whose entities would be counted."""
    if arguments.spans is not False or arguments.pos_label is not None:
        return arguments
    if arguments.classes is None:
        if dimensions(y_true) < 2 or not distinct_texts(y_true):
            return arguments
        names = set().union(*map(distinct_texts, [y_true, *predictions]))
        return arguments._replace(classes=sorted(names - set(arguments.void_labels), key=str))

    tags = parse_classes(arguments.classes).tolist()
    if not suggest_a_scheme(tags) or distinct_texts(y_true):
        return arguments
    ignored = [tags.index(each) if each in tags else each for each in arguments.ignored_classes]
    return arguments._replace(classes=range(len(tags)), ignore_class=ignored)


def with_tags_last(arguments: Arguments) -> Arguments:
    """Let ``spans=False`` find the tags' scores on the axis where entities would find them."""
    if arguments.spans is not False or arguments.class_axis is not None:
        return arguments
    has_tags = counts_entities(arguments._replace(spans=None))
    return arguments._replace(class_axis=-1) if has_tags else arguments


def parse_tag_probabilities(proba: Data, arguments: Arguments, settings: dict[str, Any]) -> TagTask:
    """Return the task of `decide`."""
    settings = _entity_settings(arguments, settings)
    sentences, scores, axis, scheme = _open_tag_scores(proba, "proba", arguments)
    words = words_where(sentences, arguments.where, "proba")
    values = scores_of_words(scores, words)
    likeliest = (np.argmin if settings["lower_is_positive"] else np.argmax)(values.array, axis=1)
    scheme = scheme.as_used_in(likeliest, words.is_first, doubt=_CLEARLY)
    fields = tag_fields(values, scheme, words, axis, by_name=True)
    return TagTask(**fields, **settings, ignored_types=_ignored_types(scheme, arguments))


def parse_tag_scores(
    y_true: Data, scores: Data, arguments: Arguments, settings: dict[str, Any]
) -> LabelledTagTask:
    """Return the task of `tune` or `evaluate`."""
    settings = _entity_settings(arguments, settings)
    labels = join_labels(y_true, "y_true")
    sentences, values, axis, scheme = _open_tag_scores(scores, "scores", arguments)
    labels.sentences.check_matches(sentences, "y_true", "scores")
    words = Words(sentences, ~labels.are_among(_both_ways(arguments.void_labels, scheme.tags)))
    if not words.is_word.any():
        raise ValueError(
            f"y_true has no tags to tune on, apart from any in {argument('ignore_index')}"
        )
    tags = _tag_positions(labels, words, scheme.tags)
    scheme = scheme.as_used_in(tags, words.is_first)

    values = scores_of_words(values, words)
    if settings["logits"]:
        check_logits(values)
    fields = tag_fields(values, scheme, words, axis, by_name=any(map(is_tag, labels.distinct)))
    task = _labelled(tags, words, arguments, fields | settings)
    floor_count = len(scheme.types) if task.average in PER_LABEL_AVERAGES else None
    return replace(task, floors=parse_floors(arguments, floor_count, scheme.types))


def parse_tag_predictions(
    y_true: Data, predictions: dict[str, Data], arguments: Arguments, settings: dict[str, Any]
) -> list[LabelledTask]:
    """Return the task of `score` for each prediction, all with the same entities for rows."""
    settings = _entity_settings(arguments, settings)
    truth = join_labels(y_true, "y_true")
    predicted = [join_labels(each, name) for name, each in predictions.items()]
    for each in predicted:
        truth.sentences.check_matches(each.sentences, "y_true", each.name)

    void = set(arguments.void_labels)
    if arguments.classes is None:
        names = _tags_among([truth, *predicted], void, arguments.ignored_classes)
    else:
        names = parse_classes(arguments.classes).tolist()
        void = _both_ways(void, names)
    # A void label that is predicted for a word becomes this further class, which reads as "O".
    scheme = TagScheme((*_scheme_of(names, arguments).tags, None))
    words = Words(truth.sentences, ~truth.are_among(void))
    tags = _tag_positions(truth, words, names)

    fields = tag_fields(open_array(tags, "y_true"), scheme, words)
    task = _labelled(tags, words, arguments, fields | settings)
    read = {each.name: _tag_positions(each, words, names, void) for each in predicted}
    return list(task.with_predictions(read).values())


def tag_fields(
    values: Backend, scheme: TagScheme, words: Words, axis: int = -1, *, by_name: bool = False
) -> dict[str, Any]:
    """Return a task's fields that describe its words. It answers by position, or `by_name`."""
    count = len(scheme.tags)
    answers = as_array(scheme.tags, "classes") if by_name else np.arange(count)
    return {
        "values": values,
        "sets": Grid.whole(values.shape[:1]),
        "classes": Classes(answers, np.ones(count, bool), 1, axis),
        "scheme": scheme,
        "words": words,
        "is_first": words.is_first,
    }


def _entity_settings(arguments: Arguments, settings: dict[str, Any]) -> dict[str, Any]:
    """Refuse what has no meaning for entities. Their average is "micro" unless another is named."""
    refused = None
    if name := arguments.first_given(_NOT_FOR_ENTITIES):
        refused = argument(name)
    if arguments.average == "samples":
        refused = argument("average", "samples")
    if not isinstance(settings["objective"], Proportion):
        refused = f"this {argument('metric')}, which may need true negatives,"
    if refused:
        raise ValueError(
            f"{refused} does not apply to whole entities; to count tokens, pass {counting_tokens()}"
        )
    return settings | {"average": "micro" if arguments.average == "binary" else arguments.average}


def _open_tag_scores(
    data: Data, name: str, arguments: Arguments
) -> tuple[Sentences, Backend, int, TagScheme]:
    class_axis = -1 if arguments.class_axis is None else arguments.class_axis
    sentences, scores, axis = join_scores(data, name, class_axis)
    names = name_classes(scores, ClassAxis(1, axis, scores.shape[1]), arguments.classes)
    if names is None:
        raise ValueError(
            f"to count entities, name the tags in the order of the {name}, with "
            f"{argument('classes')}; to count tokens, pass {counting_tokens()}"
        )
    scheme = _scheme_of(names.tolist(), arguments)
    scheme.check_can_write()
    return sentences, scores, axis, scheme


def _scheme_of(names: list[Hashable], arguments: Arguments) -> TagScheme:
    excused = _both_ways([*arguments.void_labels, *arguments.ignored_classes], names)
    if strangers := [name for name in names if not is_tag(name) and name not in excused]:
        fault = _is_no_tag(strangers, "ignore_class")
        raise ValueError(f"{argument('classes')} has {strangers[0]!r}, {fault}")
    return TagScheme(tuple(names))


def _is_no_tag(strangers: Collection[Hashable], excuse: str) -> str:
    if any(isinstance(label, bytes) for label in strangers):
        return "but tags must be text, and not bytes; decode them, as with astype(str)"
    return (
        'which is no tag of IOB1, IOB2, BIOES or BILOU, such as "O" or "B-PER"; correct it, '
        f"name it in {argument(excuse)}, or count tokens with {counting_tokens()}"
    )


def _both_ways(labels: Iterable[Hashable], tags: Sequence[Hashable]) -> set[Hashable]:
    """Return these labels both as names and as positions, since a user may give either."""
    given = set(labels)
    return given.union(*(pair for pair in enumerate(tags) if not given.isdisjoint(pair)))


def _tag_positions(
    labels: TokenLabels, words: Words, tags: Sequence[Hashable], void: Iterable[Hashable] = ()
) -> Ints:
    """Return the position of each word's tag. A `void` label gets the one after the last."""
    known = dict.fromkeys(void, len(tags)) | {at: at for at in range(len(tags))}
    known |= {tag: at for at, tag in enumerate(tags)}
    positions = np.array([known.get(label, -1) for label in labels.distinct], np.intp)[labels.codes]
    for token in np.flatnonzero((positions < 0) & words.is_word)[:1]:
        raise ValueError(
            f"{labels.describe(token)}, which is neither one of the classes {listing(tags)} nor a "
            f"position among them; if it marks tokens to skip, pass {argument('ignore_index')}"
        )
    return positions[words.is_word]


def _tags_among(
    given: list[TokenLabels], void: Collection[Hashable], ignored: Collection[Hashable]
) -> list[Hashable]:
    """Return the tags in the order of their types. Any other label of a word must be `ignored`."""
    is_word = ~given[0].are_among(void)
    distinct = {label for labels in given for label in labels.distinct}
    tags = {label for label in distinct if is_tag(label) or label in ignored}
    strangers = distinct - tags - set(void)
    for labels in given:
        for token in np.flatnonzero(labels.are_among(strangers) & is_word)[:1]:
            fault = _is_no_tag(strangers, "ignore_index")
            if all(isinstance(label, int) for label in strangers):
                fault = f"so name the tags that are numbered in {argument('classes')}"
            raise ValueError(f"{labels.describe(token)}, {fault}")
    return sorted(tags, key=lambda tag: (type_of_tag(tag) or "", str(tag)))


def _ignored_types(scheme: TagScheme, arguments: Arguments) -> tuple[Hashable, ...]:
    """Check that ``ignore_class`` names types of entity, or classes that belong to none."""
    untyped = [tag for tag in (*scheme.tags, OUTSIDE) if not type_of_tag(tag)]
    known = {*scheme.types, *_both_ways(untyped, scheme.tags)}
    for label in arguments.ignored_classes:
        if label not in known:
            raise ValueError(
                f"{argument('ignore_class')} is {label!r}, but the types of entity are "
                f"{listing(scheme.types)}"
            )
    if scheme.types and set(scheme.types) <= set(arguments.ignored_classes):
        raise ValueError(f"{argument('ignore_class')} leaves no type of entity")
    return arguments.ignored_classes


def _labelled(
    tags: Ints, words: Words, arguments: Arguments, fields: dict[str, Any]
) -> LabelledTagTask:
    """Give each word the weight and the group of its row. By default a sentence is a group."""
    scheme = fields["scheme"]
    rows = words.rows
    row_count = words.sentences.row_count
    weights = parse_weights(arguments.sample_weight, row_count)
    groups = parse_groups(arguments.groups, row_count)
    if groups is not None:
        groups = groups[rows]
    elif words.sentences.is_flat:
        is_outside = ~scheme.marking().any(axis=1)[tags]
        groups = np.cumsum(is_outside & (np.arange(1, len(tags) + 1) % _WORDS_A_DRAW == 0))
    else:
        groups = words.is_first.cumsum() - 1

    set_count = len(scheme.types) if fields["average"] in PER_LABEL_AVERAGES else 1
    truth = Truth(
        values=open_array(tags, "y_true"),
        missed=parse_missed(arguments.missed_positives, set_count),
        weights=None if weights is None else weights[rows],
        groups=groups,
    )
    return LabelledTagTask(**fields, truth=truth, ignored_types=_ignored_types(scheme, arguments))
