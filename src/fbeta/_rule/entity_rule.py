"""The predictor of whole entities, whose answers are always valid sequences of tags."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from msgspec import Struct

from fbeta._core.arithmetic import logit, sigmoid
from fbeta._core.documents import Numbers, Positive, require_field
from fbeta._core.messages import argument, warn
from fbeta._core.types import Data, Floats, Ints
from fbeta._data.backends.backend import Backend
from fbeta._data.classes import columns_of_classes
from fbeta._data.conversion import as_names
from fbeta._data.sentences import Words, join_scores, scores_of_words, words_where
from fbeta._data.tag_schemes import Entities, TagScheme
from fbeta._data.tag_task import TagTask
from fbeta._data.task import Task
from fbeta._decide.likely_entities import candidate_entities, without_overlaps
from fbeta._rule.predictors import SavedCut, SavedPredictor
from fbeta._rule.rule_file import Name, RuleFile, as_json, from_json, length_of

# Nearer to 1 than this, a chance is mostly rounding error.
_SUREST = 1 - 1e-12


class TypeLines(NamedTuple):
    """For each type, the line that calibrates the log-odds of its entities."""

    slopes: Numbers
    intercepts: Numbers

    def calibrated(self, entities: Entities, chances: Floats) -> Floats:
        slopes, intercepts = np.array(self)[:, entities.types]
        return sigmoid(slopes * log_odds_of(chances) + intercepts)


def log_odds_of(chances: Floats) -> Floats:
    return logit(np.minimum(chances, _SUREST))


@dataclass(frozen=True, eq=False)
class EntityRule(SavedPredictor):
    """Calibrates the chance of each entity, drops overlaps, and keeps those that reach a cut.

    Without cuts it takes the entities of each word's likeliest tag.
    """

    scheme: TagScheme
    cuts: float | Floats | None = None  # One for all the types, or one for each.
    lines: TypeLines | None = None
    sharpness: float = 1.0  # The inverse of a temperature, for the tags' probabilities.
    skips_pieces: bool = False  # Whether it was tuned on words with other tokens between them.

    item_noun = "entities"

    class Schema(Struct):
        tags: tuple[Name, ...]
        iob1: bool
        sharpness: Positive
        skips_pieces: bool
        entity_cuts: SavedCut | list[SavedCut] | None = None
        entity_lines: TypeLines | None = None

    def predict(self, task: Task) -> Ints:
        assert isinstance(task, TagTask)
        if self.cuts is None or self.lines is None:
            likeliest = task.class_probabilities().argmax(axis=0)
            return self.scheme.write(self.scheme.read(likeliest, task.is_first), task.is_first)

        entities, chances = candidate_entities(task, self.sharpness)
        chances = self.lines.calibrated(entities, chances)
        cuts = np.broadcast_to(self.cuts, len(self.scheme.types))[entities.types]
        is_kept = without_overlaps(entities, chances) & (chances >= cuts)
        return self.scheme.write(entities.take(is_kept), task.is_first)

    def open_words(
        self, scores: Data, class_axis: int | None, where: Data
    ) -> tuple[Backend, Words]:
        """Return the scores of a user's words, with a column for each tag, and where they lie."""
        tags = self.scheme.tags
        sentences, values, _ = join_scores(scores, "scores", class_axis)
        if values.shape[1] != len(tags):
            raise ValueError(
                f"this rule has {len(tags)} tags on axis {class_axis}, but scores has "
                f"{values.shape[1]}"
            )
        if columns_of_classes(values.columns, list(tags)) is not None:
            values = values.in_order(as_names(tags))
        if self.skips_pieces and where is None and len(sentences.shape or ()) == 2:
            warn(
                "this rule was tuned with tokens skipped between words, but now tags every token; "
                f"mark the first piece of each word with {argument('where')}"
            )
        words = words_where(sentences, where, "scores")
        return scores_of_words(values, words), words

    @classmethod
    def from_file(cls, own: Schema, rule: RuleFile) -> Self:
        scheme = TagScheme(own.tags, own.iob1)
        scheme.check_can_write()
        require_field(rule.class_axis in (-1, -2), "`tags` need a `class_axis` of -1 or -2")
        require_field(rule.calibration is None, "`tags` take no `calibration`")
        require_field(len(rule.labels) == len(own.tags), "`labels` and `tags` differ in length")
        lengths = (None, len(scheme.types))
        for name, value in {"entity_cuts": own.entity_cuts, "precision": rule.precision}.items():
            require_field(
                length_of(value) in lengths, f"`{name}` must be one number, or one a type"
            )

        if own.entity_cuts is None:
            return cls(scheme, skips_pieces=own.skips_pieces)
        has_each_type = set(map(len, own.entity_lines or ())) == {len(scheme.types)}
        require_field(has_each_type, "`entity_lines` must have a slope and an intercept a type")
        cuts = from_json(own.entity_cuts)
        return cls(scheme, cuts, own.entity_lines, own.sharpness, own.skips_pieces)

    def to_file(self) -> dict[str, Any]:
        return {
            "tags": as_json(self.scheme.tags),
            "iob1": self.scheme.is_iob1,
            "skips_pieces": self.skips_pieces,
            "sharpness": self.sharpness,
            "entity_cuts": as_json(self.cuts),
            "entity_lines": as_json(self.lines),
        }

    def describe(self, lower_is_positive: bool) -> dict[str, str]:
        rows = {"Entities": ", ".join(map(str, self.scheme.types))}
        if isinstance(self.cuts, float):
            rows["Cut"] = f"{self.cuts:.4f}  (on an entity's calibrated probability)"
        return rows

    def explain(self, lower_is_positive: bool) -> str:
        if self.cuts is None:
            return "Give each word its likeliest tag, and select the entities that those spell."
        cut = f"{self.cuts:.1%}" if isinstance(self.cuts, float) else "the cut of its type"
        return (
            "Work out each possible entity's chance of being right from the scores of its "
            f"sentence. Select it if that is at least {cut}, unless it overlaps a likelier one."
        )

    def parameters(self) -> dict[str, Floats]:
        return {"Cut": self.cuts} if isinstance(self.cuts, np.ndarray) else {}
