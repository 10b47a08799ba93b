"""`decide`."""

from dataclasses import replace

from fbeta._core.types import Axis, Data
from fbeta._data.arguments import Arguments
from fbeta._data.cases import labels_of
from fbeta._data.dask_order import check_steady
from fbeta._data.parsing import parse_probabilities
from fbeta._decide.deciding import best_decision
from fbeta._decide.decision import Decision
from fbeta._decide.on_device import decision_beside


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
    check_steady(proba, "proba")
    task, cases = parse_probabilities(proba, Arguments.among(locals()))
    decision = best_decision(task)
    if cases is None:
        return decision_beside(proba, decision)
    labels = decision.labels
    if labels is not None:
        labels = labels_of(cases, class_axis).unpad(labels)
    decision = replace(decision, selected=cases.unpad(decision.selected), labels=labels)
    return decision_beside(proba, decision)
