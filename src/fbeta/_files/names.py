"""The names that people give their columns."""

import re
import unicodedata
from typing import NamedTuple


class Role(NamedTuple):
    """A part that columns play: one with one of these `names`, or many that share a prefix."""

    noun: str
    flag: str
    names: frozenset[str]
    prefixes: tuple[str, ...] = ()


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
)
LABEL = Role(
    "label",
    "--label",
    _words(
        "label labels y ytrue true truth groundtruth gt gold target targets actual class classes "
        "truelabel truelabels trueclass outcome relevant tags"
    ),
    ("label", "true", "truth", "target", "y", "y_true"),
)
PREDICTION = Role(
    "prediction",
    "--score",
    _words(
        "selected prediction predictions predicted pred preds ypred yhat predlabel predclass "
        "predictedlabel predictedlabels predictedclass predictionlabel"
    ),
    ("selected", "pred", "predicted", "prediction", "y_pred"),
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

_SCIENTIFIC = re.compile(r"[-+]?\d([.,]\d+)?e[-+]\d+")
_WHOLE_NUMBER = re.compile(r"\+?(-?\d+)(?:[.,]0+)?")


def bare(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def fold(label: object) -> str:
    """A label, such that the ways of writing it agree: case, spaces, and 1 against 1.0."""
    text = unicodedata.normalize("NFKC", str(label)).strip().casefold().replace("−", "-")
    if _SCIENTIFIC.fullmatch(text):  # As numpy.savetxt writes whole numbers too.
        text = repr(float(text.replace(",", ".")))
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text
