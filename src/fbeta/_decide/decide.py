"""`decide`, `expected_score` and `expected_curve`: they parse a task, and pass it on by kind."""

from dataclasses import replace

import numpy as np

from fbeta._core.devices import accelerator_of, beside
from fbeta._core.types import Axis, Bools, Data, Floats, Ints
from fbeta._data.arguments import Arguments
from fbeta._data.backends import open_array
from fbeta._data.backends.backend import Backend
from fbeta._data.backends.dask_input import check_fixed_order
from fbeta._data.checks import check_probabilities, check_same_index
from fbeta._data.classes import encode_classes
from fbeta._data.conversion import as_numbers, dimensions
from fbeta._data.padding import is_list_of_cases, pad_like
from fbeta._data.parsing import pair_as_vectors, parse_probabilities, with_class_axis
from fbeta._data.score_scale import check_logits, upright
from fbeta._data.tag_parsing import with_tags_last
from fbeta._data.tag_task import TagTask
from fbeta._data.task import AnyTask, ClassTask, Task
from fbeta._data.truth import as_booleans
from fbeta._decide.best_matching import decide_pairs
from fbeta._decide.cuda_decisions import decide_on_device
from fbeta._decide.decision import Criterion, Decision, as_overlap, locating_bad_probabilities
from fbeta._decide.exclusive_classes import decide_classes, expected_of_classes
from fbeta._decide.independent_sets import decide_sets, expected_of_sets
from fbeta._decide.likely_entities import decide_entities, decision_for_tokens
from fbeta._decide.none_label import decide_with_none
from fbeta._decide.power_sums import item_powers, largest_small
from fbeta._decide.presence import with_default_presence
from fbeta._decide.quadrature import expected_of_cells
from fbeta._decide.set_summaries import as_probabilities

_ARRAYS_OF_A_DECISION = ("selected", "labels", "set_expected", "set_counts", "set_none")


def decide(
    proba: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    class_axis: int | None = None,
    classes: Data = None,
    ignore_class: Data = None,
    spans: bool | None = None,
    where: Data = None,
    at_most_one: Data = None,
    presence: Data = None,
    none_label: bool = False,
    min_items: int = 0,
    max_items: int | None = None,
    logits: bool = False,
    lower_is_positive: bool = False,
    threads: int | None = None,
) -> Decision:
    """The prediction with the highest expected score, from probabilities alone.

    The answer is exact if the labels are independent and the probabilities are calibrated. Those
    of a class-weighted or resampled model are not: pass them through `calibrate` first.

    Parameters
    ----------
    proba : array-like, sparse matrix or Dask array
        Each item's probability of being positive. An absent sparse entry is never selected.
    beta, metric, zero_division
        The measure, as in `score`. Under ``zero_division=0`` selecting nothing never pays, and
        under NaN the answer is not exact, and depends on the batch. If it is not given it is 0,
        except that a mask stays empty if its presence is at most 0.5.
    average : {"binary", "macro", "samples", "micro", "weighted"}, default "binary"
        A set is the whole vector; or each column, each row or the whole of a matrix. "weighted"
        is "macro" with each column or class weighted by its expected positives.
    axis, by
        Other ways to say what a set is, as in `score`.
    class_axis : int, optional
        The axis of exclusive classes, of which each item gets exactly one. A set is then one
        class, within each `axis` set.
    classes : array-like, optional
        The labels along `class_axis`. By default a frame's column names, or 0, 1, 2...
    ignore_class : label or list of labels, optional
        Classes to leave out of the mean, such as the background.
    spans : bool, optional
        Whether to aim at whole entities, as in `tune`. `Decision.labels` has valid sequences of
        tags. Unless `zero_division` is a number, finding no entity where there is none scores 1.
    where : bool array-like with a value for each token, optional
        For entities, the tokens that are words. Padding and the later pieces of a word get "O".
    at_most_one : array-like of shape (n_pairs,), or a tuple of two, optional
        The records of each pair, as in `tune`. If a record's probabilities add up to more than 1,
        all are first weighed against their rivals. The answer is not exact.
    presence : "peak", "independent", float or array-like with a value for each set, optional
        Each set's chance of having any positive. "peak" takes its highest probability, and is the
        default for masks, whose pixels err together: sets of 256 items or more that lie along two
        axes or more, or look like flattened images. "independent" is the default for all others.
        With `class_axis` an array has that axis too. Keyed sets also take a mapping or a series.
    none_label : bool, default False
        Whether "nothing" is a label, which is the truth of an empty set, and may be predicted
        beside items. `Decision.set_none` says where it is.
    min_items, max_items : int, optional
        Limits on the items selected from each set. A set smaller than `min_items` is selected
        whole. Where a limit splits equal probabilities, the earlier items win.
    logits : bool, default False
        Whether `proba` holds log-odds.
    lower_is_positive : bool, default False
        Whether `proba` is each item's probability, or log-odds, of being negative.
    threads : int, optional
        By default, all cores once the input is large. The result does not depend on it.

    Returns
    -------
    Decision
        Of selections within 1e-13 of the best, the smallest. An empty set expects
        `zero_division`.

    See Also
    --------
    tune : The best threshold, from labelled scores.
    decide_joint : The same for dependent labels.

    Examples
    --------
    Neither item is likely, yet selecting both is best:

    >>> import fbeta
    >>> decision = fbeta.decide([0.4, 0.4])
    >>> decision.selected, round(decision.expected, 4)
    (array([ True,  True]), 0.48)

    One basket a row:

    >>> fbeta.decide([[0.7, 0.1], [0.2, 0.1]], average="samples", zero_division=1).selected
    array([[ True, False],
           [False, False]])

    A faint haze over an image adds up to many positives, but is seldom any:

    >>> haze = [[0.05] * 32] * 32
    >>> fbeta.decide(haze, axis=(0, 1)).set_counts
    array([0])
    """
    check_fixed_order(proba, "proba")
    arguments = with_tags_last(Arguments.among(locals()))
    task, cases = parse_probabilities(proba, arguments)
    decision = best_decision(task)
    if isinstance(task, TagTask):
        decision = decision_for_tokens(decision, task)
    if cases is not None:
        decision = replace(decision, selected=cases.unpad(decision.selected))
        if decision.labels is not None:
            labels = cases.without_axis(arguments.class_axis).unpad(decision.labels)
            decision = replace(decision, labels=labels)
    if accelerator_of(proba) is None:
        return decision
    on_device = {name: beside(proba, getattr(decision, name)) for name in _ARRAYS_OF_A_DECISION}
    return replace(decision, **on_device)


def best_decision(task: Task) -> Decision:
    """Find the prediction with the highest expected score, on the values' device if possible."""
    criterion = Criterion.of(task)
    with locating_bad_probabilities(task):
        prepared = _prepare(task)
        decision = decide_on_device(prepared, criterion) or _decide_on_host(prepared, criterion)
    if task.logits:  # This comes last, since a device sends its sample along with its results.
        check_logits(task.values)
    return decision


def _prepare(task: AnyTask) -> AnyTask:
    """Turn the values so that high ones are the positives, and fill in the default presence."""
    return with_default_presence(upright(task, probabilities=not task.logits))


def _decide_on_host(task: Task, criterion: Criterion) -> Decision:
    if task.pairs is not None:
        return decide_pairs(task, task.pairs, criterion)
    if isinstance(task, TagTask):
        return decide_entities(task, criterion.objective)
    if isinstance(task, ClassTask):
        return decide_classes(task, criterion.objective)
    if task.none_label:
        return decide_with_none(task, criterion)
    return decide_sets(task, criterion)


def expected_score(
    proba: Data,
    selected: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    average: str = "binary",
    axis: Axis = None,
    by: Data = None,
    class_axis: int | None = None,
    classes: Data = None,
    ignore_class: Data = None,
    presence: Data = None,
    logits: bool = False,
    lower_is_positive: bool = False,
) -> float:
    """The expected score of any selection, under the assumptions of `decide`.

    Parameters
    ----------
    proba : array-like or sparse matrix
        Each item's probability of being positive.
    selected : array-like or sparse matrix, shaped like `proba`
        The items predicted positive. With `class_axis`: each item's class, without that axis.
    metric : {"fbeta", "jaccard", "precision", "recall"}, default "fbeta"
        The measure.
    beta, zero_division, average, axis, by, class_axis, classes, ignore_class, presence, logits, \
lower_is_positive
        As in `decide`.

    Returns
    -------
    float
        The mean over sets.

    Examples
    --------
    >>> import fbeta
    >>> round(fbeta.expected_score([0.4, 0.4], [True, False]), 4)
    0.3467
    >>> round(fbeta.expected_score([0.9, 0.5, 0.1], [True, True, False], metric="precision"), 4)
    0.7
    """
    arguments = Arguments.among(locals())
    check_same_index(proba=proba, selected=selected, by=by)
    if not is_list_of_cases(proba, arguments):
        selected, proba = pair_as_vectors(selected, proba, "proba", arguments)
    if dimensions(proba) > 1:
        arguments = with_class_axis(arguments, selected)
    task, cases = parse_probabilities(proba, arguments)
    if cases is not None:
        has_every_axis = dimensions(selected) == len(task.values.shape)
        of_selected = cases if has_every_axis else cases.without_axis(class_axis)
        selected = pad_like(selected, "selected", of_selected)
    criterion = Criterion(as_overlap(task.objective), task.logits)
    if task.logits:
        check_logits(task.values)
    task = _prepare(task)
    given = open_array(selected, "selected", numeric=False)
    if isinstance(task, ClassTask):
        return expected_of_classes(task, criterion.objective, _item_classes(task, given))
    return expected_of_sets(task, criterion, _item_marks(task, given))


def _item_marks(task: Task, selected: Backend) -> Bools:
    """Return whether each stored item of the probabilities is selected."""
    values = task.values.in_memory("expected_score")
    selected = selected.in_memory("expected_score").in_order(values.columns)
    if selected.shape != values.shape:
        raise ValueError(f"selected has the shape {selected.shape}, but proba has {values.shape}")
    check_probabilities(values, "proba", logits=task.logits)
    marks, unstored = values.align(as_booleans(selected, None)[0])
    if len(unstored[0]):
        index = ", ".join(str(along[0]) for along in unstored)
        raise ValueError(f"selected[{index}] is set, but absent from proba")
    return np.asarray(marks)


def _item_classes(task: ClassTask, given: Backend) -> Ints:
    """Return each item's position among the classes, from its label or from one-hot marks."""
    check_probabilities(task.values, "proba", logits=task.logits)
    selected = given.dense()
    axis = task.classes.axis
    if selected.dtype == bool and selected.shape == task.values.shape:
        is_real = task.real_sets.set_of_each_item() < task.sets.count
        if np.any(is_real & (selected.sum(axis=axis) != 1)):
            raise ValueError("selected must mark exactly one class for each item")
        return np.asarray(selected.argmax(axis=axis))
    if selected.shape != task.sets.shape:
        raise ValueError(f"selected needs the shape {task.sets.shape}, not {selected.shape}")
    _, (positions,) = encode_classes(task.classes.labels, selected=selected)
    return positions


def expected_curve(
    proba: Data,
    *,
    beta: float = 1.0,
    metric: str = "fbeta",
    zero_division: float | str = "warn",
    logits: bool = False,
) -> Floats:
    """The expected score of the top 0, top 1, ... top n items of one set.

    Parameters
    ----------
    proba : array-like of shape (n,)
        Each item's probability of being positive.
    beta, metric, zero_division, logits
        As in `decide`.

    Returns
    -------
    ndarray of shape (n + 1,)

    Examples
    --------
    >>> import fbeta
    >>> fbeta.expected_curve([0.2, 0.1], zero_division=1).round(3)
    array([0.72 , 0.193, 0.193])
    """
    arguments = Arguments.among(locals())
    values = as_numbers(proba, "proba")
    if values.ndim != 1:
        raise ValueError(f"proba must be one set, a vector, but has the shape {values.shape}")
    criterion = Criterion.of(parse_probabilities(values, arguments)[0])
    check_probabilities(values, "proba", logits=criterion.logits)
    p = as_probabilities(np.sort(values)[::-1], criterion.logits)
    # Each item is a cell of its own. Those too large for the power series are also listed.
    large = p * (p > largest_small(p.sum()))
    return expected_of_cells(criterion.objective, item_powers(p), large)
