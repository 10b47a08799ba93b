"""`Rule`: what tuning found, ready for a user's new scores."""

import math
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any, Self

import msgspec
import numpy as np

from fbeta._core.atomic_writes import PathLike
from fbeta._core.constraints import ItemLimits
from fbeta._core.devices import beside
from fbeta._core.documents import make_document, write_document
from fbeta._core.measure_names import metric_name, parse_objective
from fbeta._core.measures import FBeta
from fbeta._core.messages import advice, argument, check_flag, listing, plain
from fbeta._core.pairs import Pairs
from fbeta._core.sets import Grid
from fbeta._core.types import Data, Floats
from fbeta._data.arguments import Arguments, as_vector
from fbeta._data.backends import open_array, open_in_place
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.cuda import Cuda
from fbeta._data.backends.dask_input import is_rearranged, map_rows
from fbeta._data.checks import check_finite, check_same_index
from fbeta._data.classes import Classes, columns_of_classes, parse_class_axis
from fbeta._data.conversion import (
    Names,
    are_unnamed,
    as_array,
    dimensions,
    is_pandas,
    known_columns,
)
from fbeta._data.padding import differ_in_size
from fbeta._data.pair_keys import check_suits_pairs, parse_pairs
from fbeta._data.score_scale import ScoreRange
from fbeta._data.tag_parsing import tag_fields
from fbeta._data.tag_task import TagTask
from fbeta._data.task import ClassTask, Task
from fbeta._rule.entity_rule import EntityRule
from fbeta._rule.expressions import Formula
from fbeta._rule.limits import SetLayout
from fbeta._rule.matching import Matching
from fbeta._rule.pipeline import Pipeline
from fbeta._rule.predictors import CalibratedCut, SavedPredictor, Threshold, WeightedArgmax
from fbeta._rule.rule_file import FileLayout, RateBasis, as_json
from fbeta._rule.set_rule import SetRule
from fbeta._rule.syntaxes import EngineSyntax, SqlWriter, syntax_of

_ANY_OBJECTIVE = FBeta()  # A task must have one, though few predictors read it.
_ALWAYS_SAVED = (
    "tuning_score",
    "precision",
    "recall",
    "max_loss",
    "beta",
    "metric",
    "labels",
    "columns",
)
# A file has these only where they differ from their defaults.
_SAVED_IF_SET: dict[str, Any] = {
    "rate": None,
    "certificate": None,
    "lower_is_positive": False,
    "min_items": 0,
    "max_items": None,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rule:
    """A tuned rule. Get one from `tune`, `Tally.tune` or `load`.

    Attributes
    ----------
    threshold : float, ndarray of shape (n_labels,) or None
        An item is positive when ``score >= threshold``; ``inf`` selects nothing. One a label
        under ``average="macro"``. None for exclusive classes, "stacked", "expected" and matchings.
    scale, offset : ndarray of shape (n_classes,) or None
        For exclusive classes: an item gets the class with the highest ``scale * p - offset``. None
        if the rule decides each set.
    tuning_score : float
        The score on the tuning rows. It is optimistic: `evaluate` gives the score on new ones. It
        is NaN if every set was left out.
    precision, recall : float or ndarray
        On the tuning rows: for each label or class if they have a rule each, and otherwise of the
        pooled counts. They are 0 where they would divide by zero.
    rate : float, ndarray or None
        Likewise, the weighted share of the tuning items that it selects; for entities, their number
        a word. None for a rule that was stored before version 0.2.
    max_loss : float
        For a rule from a `Tally`, the most that `tuning_score` can be below the exact best.
    beta, metric : float, str
        The measure that was tuned for; "custom" for a function, which the rule does not keep.
    labels : tuple
        What `predict` answers with: the negative and the positive label, or the classes. A
        negative label that tuning never saw, and that has no usual value, is None.
    columns : tuple or None
        The names of the score columns, if they had any.
    class_axis : int or None
        For exclusive classes, their axis.
    logits : bool
        If `threshold` is None, whether the scores are taken for logits.
    min_items, max_items : int, int or None
        The limits on what is selected from each row or set.
    lower_is_positive : bool
        Whether it was tuned with ``lower_is_positive``. Then ``score <= threshold`` is positive,
        ``-inf`` selects nothing, and the scores of exclusive classes are negated first.
    certificate : dict or None
        The floors that hold on new rows, the "confidence" with which they do, and whether that
        bound is "exact". It says nothing of a label whose threshold is ``inf``.

    Examples
    --------
    >>> import fbeta
    >>> fbeta.tune(["ok", "fraud", "ok"], [0.1, 0.8, 0.3], pos_label="fraud")
    Rule(threshold=0.6, tuning F1=1, precision=1, recall=1)
    """

    _pipeline: Pipeline[SavedPredictor]
    # These only show what the pipeline holds.
    threshold: float | Floats | None = field(init=False)
    scale: Floats | None = field(init=False)
    offset: Floats | None = field(init=False)
    min_items: int = field(init=False)
    max_items: int | None = field(init=False)
    # How the rule did on its tuning rows.
    tuning_score: float
    precision: float | Floats
    recall: float | Floats
    rate: float | Floats | None = None
    _rate_basis: RateBasis | None = None
    max_loss: float = 0.0
    certificate: dict[str, Any] | None = None
    beta: float
    metric: str
    # What its scores and its answers are like.
    labels: tuple[Hashable, ...]
    columns: Names | None = None
    class_axis: int | None = None
    logits: bool = False
    lower_is_positive: bool = False
    _set_layout: SetLayout | None = None  # Only a rule that limits or decides each set has one.
    _score_range: ScoreRange | None = None
    _file_layout: FileLayout | None = None

    def __post_init__(self) -> None:
        predictor, _, limits = self._pipeline
        unset = dict.fromkeys(["threshold", "scale", "offset"])
        vars(self).update(unset | predictor.rule_attributes() | limits._asdict())

    def predict(
        self,
        scores: Data,
        *,
        by: Data = None,
        at_most_one: Data = None,
        where: Data = None,
        check_scale: bool = True,
    ) -> Data:
        """Apply the rule.

        Parameters
        ----------
        scores : number, array-like, list of cases, sparse matrix, Dask array or expression
            Any shape for one threshold; a column a label for several. A data frame's columns are
            found by name. A rule that decides each set takes a batch, or a single case.
            An expression is one of Polars, Narwhals or DuckDB, or a Spark column. For several
            labels or classes, pass a mapping from each name to its expression, or a list in order.
        by : array-like, optional
            Each item's key, for a rule that decides or limits the keyed sets it was tuned on. A
            plain threshold gives the same answer with any keys.
        at_most_one : array-like, or a tuple of two, optional
            The records of each pair, for a rule that was tuned with them. Pass all the pairs of
            those records at once, since they are each other's rivals.
        where : bool array-like with a value for each token, optional
            For a rule for entities, the tokens that are words. Padding and the later pieces of a
            word get the tag "O". Sentences in a list get their tags as lists.
        check_scale : bool, default True
            Whether to refuse scores that cannot be on the scale that the rule was tuned on.

        Returns
        -------
        array
            In the tuning labels' own values, with the shape and column order of `scores` (less
            the axis of exclusive classes). Sparse and boolean for sparse input. Lazy for Dask
            input, and a series or a frame if that is one whose rows were shuffled or sorted.
        expression
            For an expression, as `to_sql` describes. Its scale is not checked.

        Raises
        ------
        ValueError
            If the scores are logits and the rule is for probabilities, or the reverse. For Dask
            input, each block is checked when it is computed.

        Examples
        --------
        >>> import fbeta
        >>> fbeta.tune([-1, 1], [0.2, 0.6]).predict([0.9, 0.1])
        array([ 1, -1])
        >>> fbeta.tune(["ok", "fraud"], [0.2, 0.6], pos_label="fraud").predict(0.9)
        'fraud'
        """
        rule = self if check_flag(check_scale, "check_scale") else replace(self, _score_range=None)
        if syntax := syntax_of(scores):
            formula = self._formula(syntax)
            for name, value in {"by": by, "at_most_one": at_most_one, "where": where}.items():
                if value is not None:
                    raise ValueError(f"an expression judges each row alone, so leave out {name}")
            return formula.of(scores)
        if where is not None or self._is_for_entities:
            arguments = Arguments(by=by, at_most_one=at_most_one, where=where)
            return beside(scores, rule._predict_tags(scores, arguments))
        if at_most_one is not None or isinstance(self._pipeline.predictor, Matching):
            return beside(scores, rule._predict_pairs(scores, by, at_most_one))
        if by is not None:
            rule = rule._for_keys(scores)
            check_same_index(scores=scores, by=by)
        return beside(scores, rule._predict_any(scores, by))

    def _predict_tags(self, scores: Data, arguments: Arguments) -> Data:
        predictor = self._pipeline.predictor
        if not isinstance(predictor, EntityRule):
            raise ValueError(f"this rule is not for entities, so leave out {argument('where')}")
        if name := arguments.first_given(["by", "at_most_one"]):
            raise ValueError(f"this rule is for entities, so leave out {argument(name)}")

        if isinstance(scores, list) and not scores:
            return []

        values, words = predictor.open_words(scores, self.class_axis, arguments.where)
        if self._score_range:
            self._score_range.check(values, "rule")
        task = TagTask(
            **tag_fields(values, predictor.scheme, words),
            average="micro",
            objective=_ANY_OBJECTIVE,
            logits=self.logits,
            lower_is_positive=self.lower_is_positive,
        )
        labels = as_array(self.labels, "labels")
        return words.restore(labels[self._pipeline.predict(task)], labels[predictor.scheme.outside])

    def _predict_pairs(self, scores: Data, by: Data, at_most_one: Data) -> Data:
        predictor = self._pipeline.predictor
        if not isinstance(predictor, Matching):
            name = argument("at_most_one")
            raise ValueError(
                f"this rule judges each pair alone, so leave out {name}; or tune one with {name}"
            )
        check_suits_pairs(Arguments(by=by))
        pairs = None if at_most_one is None else parse_pairs(at_most_one, scores, "scores")
        predictor.check_keys(0 if pairs is None else pairs.key_count)

        values = open_array(as_vector(scores, "scores"), "scores")
        return self._predict_batch(values, pairs=pairs).reshape(np.shape(scores))

    def _predict_any(self, scores: Data, by: Data = None) -> Data:
        """Predict for whatever a user may pass: a number, a list of cases, one case or a batch."""
        layout = self._set_layout
        if type(scores) is np.ndarray and scores.ndim and layout is None:  # The usual case.
            return self._predict_batch(open_array(scores, "scores"), by)
        if isinstance(scores, Real) or getattr(scores, "shape", None) == ():
            return self._predict_number(scores)
        if differ_in_size(scores) and not isinstance(self.threshold, np.ndarray) and by is None:
            return [self._predict_case(case, f"scores[{at}]") for at, case in enumerate(scores)]
        if is_rearranged(scores) and layout is None and self.class_axis is None:
            return map_rows(self._predict_any, scores)
        values = open_in_place(scores, "scores")
        if layout is None or not layout.is_one_case(values.shape):
            return self._predict_batch(values, by)
        if is_pandas(scores) and layout.ndim == 2:  # It is one row, whose index names its columns.
            return self._predict_batch(open_array(scores.to_frame().T, "scores"))[0]
        return self._predict_case(values, "scores")

    def _predict_number(self, score: Data) -> object:
        if not isinstance(self.threshold, float) or self._set_layout is not None:
            raise ValueError(
                "this rule takes the scores of a whole row or set, not a single number"
            )
        return plain(self._predict_batch(open_array([score], "scores"))[0])

    def _predict_case(self, scores: Data, name: str) -> Data:
        case = open_in_place(scores, name)
        if isinstance(case, Cuda):
            with suppress(ValueError):  # The host then finds the fault, and names its place.
                return self._predict_batch(Cuda(case.tensor[None], name))[0]
        check_finite(case, name)  # A fault's place should not have the added axis of cases.
        return self._predict_batch(case.holding(case.dense()[None]).named(None))[0]

    def _predict_batch(self, values: Backend, by: Data = None, pairs: Pairs | None = None) -> Data:
        score_range = self._score_range
        if score_range:
            values = values.checking_blocks(partial(score_range.check_block, owner="rule"))
        task = self._task_of(values, by, pairs)
        pipeline = self._pipeline_for(task)
        labels = as_array(self.labels, "labels")
        codes = pipeline.predict_on_device(task, values) if isinstance(values, Cuda) else None
        if isinstance(values, Cuda) and codes is not None:
            predicted = values.look_up(labels, codes)
        elif self.class_axis is None:
            predicted = values.labelled(pipeline.predict_items(task), labels)
        else:
            predicted = labels[pipeline.predict_items(task)]
        if score_range:  # This comes last, since a device sends its sample along with its results.
            score_range.check(values, "rule")
        return predicted

    def _task_of(self, values: Backend, by: Data, pairs: Pairs | None) -> Task:
        """Describe new scores as the tuning scores were described."""
        sets = self._set_layout and self._set_layout.sets(values.shape, self.class_axis, by)
        settings: dict[str, Any] = {
            "average": "binary",
            "objective": _ANY_OBJECTIVE,
            "logits": self.logits,
            "lower_is_positive": self.lower_is_positive,
        }
        if self._pipeline.predictor.decides_sets:
            settings["objective"] = parse_objective(self.beta, self.metric)
        if self.class_axis is None:
            return Task(
                values=values, sets=sets or Grid.whole(values.shape), pairs=pairs, **settings
            )

        values = self._in_class_order(values)
        axis = parse_class_axis(values, self.class_axis)
        count = len(self.labels)
        if axis.size != count:
            batch = advice(python="scores[None]", shell="a batch of one")
            raise ValueError(
                f"this rule has {count} classes on axis {self.class_axis}, but scores "
                f"has the shape {values.shape}; if that is a single case, pass {batch}"
            )
        classes = Classes(np.arange(count), np.ones(count, bool), axis.position)
        sets = sets or Grid.whole(axis.item_shape(values.shape))
        return ClassTask(values=values, sets=sets, classes=classes, **settings)

    def _in_class_order(self, scores: Backend) -> Backend:
        """Put a frame's columns in the order of the tuning columns, or else of the classes."""
        by_class = columns_of_classes(scores.columns, list(self.labels))
        if scores.columns and by_class is not None and are_unnamed(self.columns):
            return scores.in_order(tuple(scores.columns[at] for at in by_class))
        return scores.in_order(self.columns)

    def _pipeline_for(self, task: Task) -> Pipeline[SavedPredictor]:
        """Check that the task's labels are the rule's, and follow their order."""
        predictor = self._pipeline.predictor
        values = task.values
        goes_by_column = predictor.goes_by_column or predictor.decides_sets
        if self.class_axis is not None or self.columns is None or not goes_by_column:
            predictor.check_fits(task)
            return self._pipeline
        order = known_columns(values.shape, values.columns, self.columns)
        predictor.check_fits(task)
        return self._pipeline._replace(predictor=predictor.in_order(order))

    def _for_keys(self, scores: Data) -> Self:
        """Let a rule for a matrix's rows take each key as a row, if it treats the columns alike.

        The commands read a long table as such a matrix, if its truth is in another file.
        """
        layout = self._set_layout
        if layout is None or layout.item_axes is None:
            return self
        is_for_rows = layout == SetLayout(2, (1,)) and self.class_axis is None
        if not is_for_rows or self._tells_columns_apart or np.ndim(scores) != 1:
            raise ValueError(f"this rule's sets lie along axes, so leave out {argument('by')}")
        return replace(self, columns=None, _set_layout=SetLayout(1, None))

    @property
    def _tells_columns_apart(self) -> bool:
        predictor, calibration, _ = self._pipeline
        has_a_curve_each = calibration is not None and calibration._curves.lines is not None
        return predictor.goes_by_column or has_a_curve_each

    @property
    def _is_for_entities(self) -> bool:
        return isinstance(self._pipeline.predictor, EntityRule)

    @property
    def _figure_names(self) -> Names | None:
        """What the entries of `precision` and `recall` are for, if those have names."""
        predictor = self._pipeline.predictor
        if isinstance(predictor, EntityRule):
            return predictor.scheme.types
        return self.columns if self.class_axis is None else self.labels

    @property
    def _required_columns(self) -> tuple[Hashable, ...]:
        """The names that new scores' columns must have. One shared threshold asks for none."""
        if self.class_axis is not None:
            return self.columns or self.labels
        if isinstance(self.threshold, float):
            return ()
        calibration = self._pipeline.calibration
        return self.columns or (calibration and calibration.columns) or ()

    def to_sql(self, scores: Data, *, dialect: str = "duckdb") -> Any:
        """The rule as a SQL expression. This needs the ``sql`` extra.

        Parameters
        ----------
        scores : str, list of str or mapping
            The name of the column of scores, unquoted. For several labels or classes, their
            columns' names, which are matched as a data frame's are; or a mapping from each of the
            rule's names to its column.
        dialect : str, default "duckdb"
            Any that SQLGlot writes, such as "sqlite", "spark" or "postgres".

        Returns
        -------
        str or dict
            For a threshold, a condition, which is false where the score is null or NaN. For many
            labels, a dict with a condition for each. For exclusive classes, the class, which is
            null where a score is null or not finite.

        Raises
        ------
        ValueError
            If the rule has limits or a calibration, or decides items together.

        Examples
        --------
        >>> import fbeta
        >>> print(fbeta.tune([0, 1], [0.6, 0.2], lower_is_positive=True).to_sql("gap"))
        (NOT CAST("gap" AS DOUBLE) IS NULL AND (CAST("gap" AS DOUBLE) <= 4.0e-01))
        """
        writer = SqlWriter(dialect)
        if dimensions(scores) == 1 and len(scores):
            scores = {str(name): name for name in scores}
        trees = self._formula(writer.syntax).of(scores)
        if isinstance(trees, dict):
            return {label: writer.text(tree) for label, tree in trees.items()}
        return writer.text(trees)

    def _formula(self, syntax: EngineSyntax) -> Formula:
        return Formula(
            syntax=syntax,
            pipeline=self._pipeline,
            labels=self.labels,
            columns=self.columns,
            logits=self.logits,
            lower_is_positive=self.lower_is_positive,
        )

    def to_dict(self) -> dict[str, Any]:
        """The JSON that `save` writes, to keep in a model's metadata. `load` takes it.

        Returns
        -------
        dict

        Examples
        --------
        >>> import fbeta
        >>> document = fbeta.tune([0, 1], [0.2, 0.6]).to_dict()
        >>> document["threshold"], fbeta.load(document).predict(0.5)
        (0.4, 1)
        """
        rule = replace(self, labels=tuple(map(_without_decimal, self.labels)))
        _check_savable(rule.labels)
        return make_document("rule", rule._saved_fields())

    def save(self, path: PathLike) -> None:
        """Write the rule as JSON, whole or not at all. `load` reads it back.

        Parameters
        ----------
        path : str or path-like

        Examples
        --------
        >>> import fbeta, pathlib, tempfile
        >>> rule = fbeta.tune([0, 1], [0.2, 0.6])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rule.save(pathlib.Path(folder, "rule.json"))
        ...     fbeta.load(pathlib.Path(folder, "rule.json")) == rule
        True
        """
        write_document(path, self.to_dict())

    def _saved_fields(self) -> dict[str, Any]:
        """Return the fields of its file (docs/saved-files.md)."""
        predictor, calibration, _ = self._pipeline
        # Every file has the fields of its kind's plain rule, which are null beside another's.
        fields: dict[str, Any] = {"threshold": None}
        if self.class_axis is not None:
            fields = {"scale": None, "offset": None, "class_axis": self.class_axis}
        fields |= predictor.to_file()
        if self.threshold is None:
            fields["logits"] = self.logits
        fields |= {name: as_json(getattr(self, name)) for name in _ALWAYS_SAVED}
        if math.isnan(self.tuning_score):
            fields["tuning_score"] = None
        for name, default in _SAVED_IF_SET.items():
            if not np.array_equal(getattr(self, name), default):
                fields[name] = as_json(getattr(self, name))
        fields["score_range"] = self._score_range and self._score_range._asdict()
        if self._rate_basis is not None:
            fields["rate_basis"] = msgspec.to_builtins(self._rate_basis)
        if self._file_layout is not None:
            fields["layout"] = msgspec.to_builtins(self._file_layout)
        if self._set_layout is not None:
            fields["sets"] = self._set_layout._asdict()
        if calibration is not None:
            fields["calibration"] = calibration.to_dict()
        return fields

    def _description(self) -> dict[str, str]:
        """Say under headings how the rule selects, apart from the values for each label."""
        predictor, calibration, limits = self._pipeline
        rows = {} if calibration is None else {"Calibration": calibration.method}
        rows |= predictor.describe(self.lower_is_positive)
        if limits.max_items is not None:
            rows["Items"] = f"{limits.min_items} to {limits.max_items} of each set"
        elif limits.min_items:
            rows["Items"] = f"at least {limits.min_items} of each set"
        return rows

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Rule):
            return NotImplemented
        # Where its scores came from is no part of what a rule does.
        origin = {"score_range": None, "layout": None, "rate_basis": None}
        return self._saved_fields() | origin == other._saved_fields() | origin

    def __repr__(self) -> str:
        predictor, calibration, _ = self._pipeline
        parts = []
        if calibration is not None:
            parts.append(f"{calibration.method} calibration")
        if predictor.decides_sets:
            parts.append("decides each set")
        if isinstance(predictor, Matching):
            parts.append(f"matches {predictor.kind}")
        if isinstance(predictor, EntityRule):
            parts.append(f"entities of {listing(predictor.scheme.types)}")
        elif self.class_axis is not None:
            parts.append(f"{len(self.labels)} exclusive classes")
        if isinstance(self.threshold, np.ndarray):
            parts.append(f"threshold=[{listing(self.threshold)}]")
        elif self.threshold is not None:
            parts.append(f"threshold={self.threshold!r}")
        parts.append(f"tuning {metric_name(self.metric, self.beta)}={self.tuning_score:.4g}")
        if isinstance(self.threshold, float) or isinstance(predictor, Matching):
            parts += [f"precision={self.precision:.4g}", f"recall={self.recall:.4g}"]
        if self.min_items:
            parts.append(f"min_items={self.min_items}")
        if self.max_items is not None:
            parts.append(f"max_items={self.max_items}")
        if self.lower_is_positive:
            parts.append("lower is positive")
        if self.certificate:
            parts.append(f"certified at {self.certificate['confidence']}")
        if self.max_loss:
            parts.append(f"max_loss={self.max_loss:.2g}")
        return f"Rule({', '.join(parts)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "_pipeline" in state else _with_pipeline(state))
        self.__post_init__()


def _with_pipeline(state: dict[str, Any]) -> dict[str, Any]:
    """Migrate a pickle of format 1 or 2, in which the steps were fields of the rule itself."""
    threshold, scale, offset = (state.pop(name) for name in ("threshold", "scale", "offset"))
    layout, calibration, cuts, set_rule, uncounted = state.pop("_steps", [None] * 5)
    predictor: SavedPredictor
    if set_rule is not None:
        selection, gate, zero_division = set_rule
        predictor = SetRule(selection, gate, zero_division, uncounted)
    elif scale is not None:
        predictor = WeightedArgmax(scale, offset)
    elif cuts is not None:
        predictor = CalibratedCut(cuts)
    else:
        predictor = Threshold(threshold)
    limits = ItemLimits(state.pop("min_items", 0), state.pop("max_items", None))
    return state | {"_pipeline": Pipeline(predictor, calibration, limits), "_set_layout": layout}


def _without_decimal(label: Any) -> Any:
    """Many databases hand over their integers as decimals, which JSON lacks."""
    is_whole = isinstance(label, Decimal) and label.is_finite() and label == int(label)
    return int(label) if is_whole else label


def _check_savable(labels: tuple[Any, ...]) -> None:
    for index, label in enumerate(labels):
        is_number = isinstance(label, int) or (isinstance(label, float) and math.isfinite(label))
        if not (is_number or isinstance(label, str | None)):
            raise TypeError(
                f"a rule file holds text, numbers and booleans; labels[{index}] is {label!r}"
            )
