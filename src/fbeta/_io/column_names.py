"""The names that people give their columns and their labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

# For each pattern such as "prob_*", the columns that fit it, by class.
Families = dict[str, dict[str, str]]


class Role(NamedTuple):
    """A part that columns play: one column with one of the `names`, or one for each class.

    A class's column has one of the `stems` beside the class, as "prob_cat" does. Failing both,
    one of the `words` within a longer name will do, as in "actual_failure".
    """

    noun: str
    flag: str
    names: frozenset[str]
    stems: frozenset[str]
    words: frozenset[str]


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SCORE = "score scores prob probs proba probability probabilities confidence logit logits"
_PREDICTION = "pred preds predict predicted prediction predictions"
SCORE = Role(
    "score",
    "--score",
    _words(f"{_SCORE} probas p conf yscore yprob yproba predprob predproba predscore")
    | _words("predictionscore predictedprobability"),
    _words(f"{_SCORE} p conf pred predicted prediction"),
    _words(_SCORE),
)
LABEL = Role(
    "label",
    "--label",
    _words("label labels y ytrue true truth groundtruth gt gold target targets actual class")
    | _words("classes truelabel truelabels trueclass outcome relevant tags ytest yval"),
    _words("label true truth target y actual gt"),
    _words("actual true truth gt label labels target observed"),
)
PREDICTION = Role(
    "prediction",
    "--score",
    _words(f"{_PREDICTION} selected ypred yhat predlabel predclass predictedlabel predictedlabels")
    | _words("predictedclass predictionlabel"),
    _words("selected pred predicted prediction"),
    _words(_PREDICTION),
)
ROW_NUMBERS = _words("index idx unnamed0 indexlevel0")
IDS = ROW_NUMBERS | _words("id ids key rowid sampleid uid uuid")
GROUPS = _words("group groupid query queryid qid user userid order orderid basket basketid session")
ITEMS = _words("item itemid product productid doc docid document candidate candidateid tag")
# Numeric columns that are about a row, and so are no label's scores.
BOOKKEEPING = _words("fold split weight weights sampleweight")
LISTS = _words("labels tags targets classes truelabels predictedlabels items products")
# In a first row these words are a column's name, unless they recur below it.
HEADINGS = _words("image img file filename fname path name text sentence category")
USUAL = SCORE.names | LABEL.names | PREDICTION.names | IDS | GROUPS | ITEMS
OF_VALUES = SCORE.names | LABEL.names | PREDICTION.names | BOOKKEEPING
# What other tools write where a value is missing, and what people write for "no labels".
MISSING = _words("na n/a #n/a <na> nan null \\n")
USUAL_VOID = _words("-100 -1 255")
PLACEHOLDERS = MISSING | _words("none (none) <none> nil empty - -- – — ? . [] {} () set()")

# Spreadsheets write TRUE and FALSE in their user's language. Transformers calls the classes of a
# model that has no other names LABEL_0 and LABEL_1.
_YES = _words("1 255 true t yes y positive pos wahr vrai verdadero vero label_1")
_NO = _words("0 -1 false f no n negative neg falsch faux falso label_0")

# A "label" with one of these words in its name is a model's, and not the truth.
_OF_A_MODEL = PREDICTION.words | _words("model pseudo")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_ID_SUFFIX = re.compile(r".*([_ .-](?i:id)|[a-z]I[dD])")
# After its stem, a class is in brackets, perhaps as "churn=1", or in quotes, or simply the rest.
_CLASS_AFTER = re.compile(r' ?[(\[](?:[^=]*=+)?(.+)[)\]]|[^"]*"(.+)"|(?:[_ .:=]|-(?=\D))?(.+)')
_CLASS_BEFORE = re.compile(r"(.+?)[_ .:-]?")
_PIPELINE_LABEL = re.compile(r"(?i)label_\d|__label__")
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*%?")
_SCIENTIFIC = re.compile(r"[-+]?\d([.,]\d+)?e[-+]\d+")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")


@lru_cache(maxsize=1 << 18)  # Each name is asked about many times.
def bare(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def suggests(name: str, role: Role) -> bool:
    """Whether a word of a column's name, in snake case or camel case, says that it plays a part."""
    words = {word.casefold() for word in _WORD.findall(name)}
    if role.names is LABEL.names and words & _OF_A_MODEL:
        return False
    return bool(words & role.words)


def is_column_name(cell: str, expected: frozenset[str]) -> bool:
    """Whether a cell is a usual name for a column, or one of the `expected` bare names."""
    if NUMBER.fullmatch(cell):  # A flag's number is a column's position.
        return False
    if bare(cell) in USUAL or bare(cell) in expected or is_id_name(cell):
        return True
    # A class may well have one of these words, but then seldom in the style of a variable.
    if "_" not in cell or " " in cell or _PIPELINE_LABEL.match(cell):
        return False
    return any(suggests(cell, role) for role in (SCORE, LABEL, PREDICTION))


def is_id_name(name: str) -> bool:
    """Whether a column's name is that of an id, such as "index" or "target_id"."""
    return bare(name) in IDS or bool(_ID_SUFFIX.fullmatch(name))


def class_families(names: Iterable[str], role: Role) -> Families:
    """The sets of columns whose names differ only in a class, by pattern and then by class.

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
    """Where in a column's name a class could be: after a stem, or before one."""
    words = list(_WORD.finditer(name))
    # "prob_a" is the class a, though it reads "proba" without its punctuation.
    ends_in_a_letter = len(words) == 2 and len(words[1].group()) == 1
    if bare(name) in USUAL and not ends_in_a_letter:
        return
    if role.names is LABEL.names and suggests(name, PREDICTION):
        return
    for word in words:
        if word.group().casefold() in role.stems:
            if after := _CLASS_AFTER.fullmatch(name, word.end()):
                yield after.span(after.lastindex or 0)
            if before := _CLASS_BEFORE.fullmatch(name, 0, word.start()):
                yield before.span(1)


def as_number(cell: str) -> float:
    value = float(cell.rstrip("%").replace(",", ".").replace("−", "-"))
    return value / 100 if cell.endswith("%") else value


@lru_cache(maxsize=1 << 12)
def is_fraction(cell: str) -> bool:
    """Whether a cell is a number that no label or id would be."""
    return bool(NUMBER.fullmatch(cell)) and not normalise(cell).lstrip("-").isdecimal()


@lru_cache(maxsize=1 << 12)
def normalise(label: str | None) -> str:
    """A label, such that the ways of writing it agree: case, spaces, and 1 against 1.0."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold().replace("−", "-")
    if _SCIENTIFIC.fullmatch(text):  # As numpy.savetxt writes whole numbers too.
        text = repr(float(text.replace(",", ".")))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


@lru_cache(maxsize=1 << 12)
def meaning(label: str | None) -> bool | None:
    """True for 1, yes and the like, False for their opposites, and None for any other label."""
    word = normalise(label)
    if word in _YES:
        return True
    return False if word in _NO else None


def identity(label: str | None) -> str | bool:
    """What the spellings of one label have in common, where "yes" is one of those of 1."""
    truth = meaning(label)
    return normalise(label) if truth is None else truth


def as_value(label: str | None) -> Any:
    """A label as Python would have it: an integer if it is written as one."""
    return int(label) if label and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) else label
