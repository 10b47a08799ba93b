"""The usual names of columns, by which their roles are recognised."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from fbeta._io.label_names import NUMBER, words_of

# Maps a pattern such as "prob_*" to the columns that fit it, by class.
Families = dict[str, dict[str, str]]


class Role(NamedTuple):
    """What columns may hold, and the names by which they are recognised.

    The role falls to one column with one of the `names`, or to a column for each class, named by
    one of the `stems` and the class, as "prob_cat" is. Failing both, one of the `words` within a
    longer name will do, as in "actual_failure".
    """

    noun: str
    flag: str
    names: frozenset[str]
    stems: frozenset[str]
    words: frozenset[str]
    array_names: frozenset[str] = frozenset()  # Further names, which only an array may have.


_SCORE_WORDS = "score scores prob probs proba probability probabilities confidence logit logits"
_PREDICTION_WORDS = "pred preds predict predicted prediction predictions"
SCORE = Role(
    "score",
    "--score",
    names=words_of(
        f"{_SCORE_WORDS} probas p conf yscore yprob yproba predprob predproba predscore "
        "predictionscore predictedprobability"
    ),
    stems=words_of(f"{_SCORE_WORDS} p conf pred predicted prediction"),
    words=words_of(_SCORE_WORDS),
    array_names=words_of("pred preds"),
)
LABEL = Role(
    "label",
    "--label",
    names=words_of(
        "label labels y ytrue true truth groundtruth gt gold target targets actual class classes "
        "truelabel truelabels trueclass outcome relevant tags ytest yval"
    ),
    stems=words_of("label true truth target y actual gt"),
    words=words_of("actual true truth gt label labels target observed"),
    array_names=words_of("mask masks"),
)
PREDICTION = Role(
    "prediction",
    "--score",
    names=words_of(
        f"{_PREDICTION_WORDS} selected ypred yhat predlabel predclass predictedlabel "
        "predictedlabels predictedclass predictionlabel"
    ),
    stems=words_of("selected pred predicted prediction"),
    words=words_of(_PREDICTION_WORDS),
)
ROW_NUMBERS = words_of("index idx unnamed0 indexlevel0")
IDS = ROW_NUMBERS | words_of("id ids key rowid sampleid uid uuid")
GROUPS = words_of(
    "group groupid query queryid qid user userid order orderid basket basketid session"
)
ITEMS = words_of("item itemid product productid doc docid document candidate candidateid tag")
# These numeric columns describe a row, and so are no label's scores.
BOOKKEEPING = words_of("fold split weight weights sampleweight")
# Columns with these names hold a list of labels a row, and never one class.
LISTS = words_of("labels tags targets classes truelabels predictedlabels items products")
# In a first row these words are a column's name, unless they recur below it.
HEADINGS = words_of("image img file filename fname path name text sentence category")
USUAL = SCORE.names | LABEL.names | PREDICTION.names | IDS | GROUPS | ITEMS
OF_VALUES = SCORE.names | LABEL.names | PREDICTION.names | BOOKKEEPING

# A "label" with one of these words in its name is a model's, and not the truth.
_OF_A_MODEL = PREDICTION.words | words_of("model pseudo")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_ID_SUFFIX = re.compile(r".*([_ .-](?i:id)|[a-z]I[dD])")
# After its stem, a class is in brackets, perhaps as "churn=1", or in quotes, or simply the rest.
_CLASS_AFTER = re.compile(r' ?[(\[](?:[^=]*=+)?(.+)[)\]]|[^"]*"(.+)"|(?:[_ .:=]|-(?=\D))?(.+)')
_CLASS_BEFORE = re.compile(r"(.+?)[_ .:-]?")
_PIPELINE_LABEL = re.compile(r"(?i)label_\d|__label__")


@lru_cache(maxsize=1 << 18)  # Each name is asked about many times.
def bare(name: str) -> str:
    """Return a column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def suggests(name: str, role: Role) -> bool:
    """Return whether a name, in snake case or camel case, has one of the role's words."""
    words = {word.casefold() for word in _WORD.findall(name)}
    if role is LABEL and words & _OF_A_MODEL:
        return False
    return bool(words & role.words)


def is_column_name(cell: str, expected: frozenset[str]) -> bool:
    """Return whether a cell is a usual name for a column, or one of the `expected` bare names."""
    if NUMBER.fullmatch(cell):  # A flag's number is a column's position.
        return False
    if bare(cell) in USUAL or bare(cell) in expected or is_id_name(cell):
        return True
    # A class may well have one of these words, but then seldom in the style of a variable.
    if "_" not in cell or " " in cell or _PIPELINE_LABEL.match(cell):
        return False
    return any(suggests(cell, role) for role in (SCORE, LABEL, PREDICTION))


def is_id_name(name: str) -> bool:
    return bare(name) in IDS or bool(_ID_SUFFIX.fullmatch(name))


def class_families(names: Iterable[str], role: Role) -> Families:
    """Group the columns whose names differ only in a class, by pattern and then by class.

    "prob_cat" and "prob_dog" have the pattern "prob_*", and KNIME's columns "P (churn=*)".
    """
    fitting: Families = defaultdict(dict)
    for name in names:
        for start, end in class_spans(name, role):
            pattern = f"{name[:start]}*{name[end:]}".lower()
            fitting[pattern][name[start:end]] = name
    # The same columns may fit "y_*" and "y_true_*", and then the longer pattern is meant.
    patterns = sorted(fitting, key=len, reverse=True)
    patterns.sort(key=lambda pattern: len(fitting[pattern]), reverse=True)
    families: Families = {}
    for pattern in patterns:
        columns = set(fitting[pattern].values())
        is_covered = any(columns.issubset(family.values()) for family in families.values())
        if len(columns) > 1 and not is_covered:
            families[pattern] = fitting[pattern]
    return families


def family_members(families: Families) -> list[str]:
    return [column for family in families.values() for column in family.values()]


def class_spans(name: str, role: Role) -> Iterator[tuple[int, int]]:
    """Yield the spans of a column's name that could be a class: after a stem, or before one."""
    words = list(_WORD.finditer(name))
    # "prob_a" is the class a, though it reads "proba" without its punctuation.
    ends_in_a_letter = len(words) == 2 and len(words[1].group()) == 1
    if bare(name) in USUAL and not ends_in_a_letter:
        return
    if role is LABEL and suggests(name, PREDICTION):
        return
    for word in words:
        if word.group().casefold() in role.stems:
            if after := _CLASS_AFTER.fullmatch(name, word.end()):
                yield after.span(after.lastindex or 0)
            if before := _CLASS_BEFORE.fullmatch(name, 0, word.start()):
                yield before.span(1)
