"""The names that people give their columns and their labels."""

import re
import unicodedata
from functools import lru_cache
from typing import Any, NamedTuple


class Role(NamedTuple):
    """A part that columns play: one with one of these `names`, or many that share a prefix.

    Failing those, one of the `words` within a longer name will do, as in "actual_failure".
    """

    noun: str
    flag: str
    names: frozenset[str]
    prefixes: tuple[str, ...] = ()
    words: frozenset[str] = frozenset()


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SCORE = Role(
    "score",
    "--score",
    _words(
        "score scores prob probs proba probas probability probabilities p confidence conf logit "
        "logits yscore yprob yproba predprob predproba predscore predictionscore "
        "predictedprobability"
    ),
    ("score", "prob", "proba", "probability", "p", "logit", "prediction_score", "pred"),
    _words("score scores prob probs proba probability probabilities confidence logit logits"),
)
LABEL = Role(
    "label",
    "--label",
    _words(
        "label labels y ytrue true truth groundtruth gt gold target targets actual class classes "
        "truelabel truelabels trueclass outcome relevant tags"
    ),
    ("label", "true", "truth", "target", "y", "y_true"),
    _words("actual true truth gt label labels target observed"),
)
PREDICTION = Role(
    "prediction",
    "--score",
    _words(
        "selected prediction predictions predicted pred preds ypred yhat predlabel predclass "
        "predictedlabel predictedlabels predictedclass predictionlabel predict"
    ),
    ("selected", "pred", "predicted", "prediction", "y_pred"),
    _words("pred preds predict predicted prediction predictions"),
)
ID = Role("id", "--id", _words("id"))
OTHER_ID = Role(
    "id", "--id", _words("ids idx index key rowid sampleid uid uuid unnamed0 indexlevel0")
)
GROUP = Role(
    "group",
    "--id",
    _words("group groupid query queryid qid user userid order orderid basket basketid session"),
)
ITEM = Role(
    "item",
    "--id",
    _words("item itemid product productid doc docid document candidate candidateid tag"),
)
# Numeric columns that are about a row, and so are no label's scores.
BOOKKEEPING = _words("fold split weight weights sampleweight")
LISTS = _words("labels tags targets classes truelabels predictedlabels items products")
USUAL = frozenset().union(
    *(role.names for role in (SCORE, LABEL, PREDICTION, ID, OTHER_ID, GROUP, ITEM))
)
# What other tools write where a value is missing, and what people write for "no labels".
MISSING = _words("na n/a #n/a <na> nan null \\n")
PLACEHOLDERS = MISSING | _words("none (none) <none> nil empty - -- – — ? . [] {} () set()")

# Spreadsheets write TRUE and FALSE in their user's language. Transformers calls the classes of a
# model that has no other names LABEL_0 and LABEL_1.
_YES = _words("1 255 true t yes y positive pos wahr vrai verdadero vero label_1")
_NO = _words("0 -1 false f no n negative neg falsch faux falso label_0")

# A "label" with one of these words in its name is a model's, and not the truth.
_OF_A_MODEL = PREDICTION.words | _words("model pseudo")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_SCIENTIFIC = re.compile(r"[-+]?\d([.,]\d+)?e[-+]\d+")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")


@lru_cache(maxsize=1 << 18)  # Each name is asked about many times.
def bare(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def suggests(name: str, role: Role) -> bool:
    """Whether a word of a column's name, in snake case or camel case, says that it plays a part."""
    words = {word.casefold() for word in _WORD.findall(name)}
    if role is LABEL and words & _OF_A_MODEL:
        return False
    return bool(words & role.words)


def normalise(label: object) -> str:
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
    if word in _NO:
        return False
    return None


def as_value(label: str | None) -> Any:
    """A label as Python would have it: an integer if it is written as one."""
    if label and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label):
        return int(label)
    return label
