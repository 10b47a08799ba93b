"""The table of methods, which `tune`, `evaluate`, `FBetaClassifier` and the command all read.

docs/architecture.md shows how to add one.
"""

from fbeta._core.measures import Overlap
from fbeta._core.messages import check_choice
from fbeta._data.checks import are_probabilities
from fbeta._data.tag_task import TagTask
from fbeta._data.task import ClassTask, LabelledTask
from fbeta._tune.methods import baselines, empirical, entities, expected, for_pairs, plugin, stacked
from fbeta._tune.methods.method import Method

# They run from the simplest to use to the most demanding, since `evaluate` prefers the earlier of
# two that do equally well.
_TABLE = (
    baselines.DEFAULT,
    plugin.PLUGIN,
    plugin.AUTO,
    empirical.EMPIRICAL,
    baselines.SHARED,
    baselines.TOP_K,
    expected.DECIDE,
    expected.DECIDE_CALIBRATED,
    stacked.STACKED,
    expected.EXPECTED,
)
METHODS = {method.name: method for method in _TABLE}

_TABLE_FOR_PAIRS = (for_pairs.BY_RIVALS, for_pairs.GREEDY, for_pairs.UNMATCHED)
_TABLE_FOR_ENTITIES = (entities.ARGMAX, entities.PLUGIN_CUT, entities.EXACT_CUT, expected.DECIDE)


def methods_for(task: LabelledTask) -> dict[str, Method]:
    """Return the methods for the task's kind of items, by name."""
    if task.pairs is not None:
        return {method.name: method for method in _TABLE_FOR_PAIRS}
    if isinstance(task, TagTask):
        return {method.name: method for method in _TABLE_FOR_ENTITIES}
    return METHODS


def method_for(task: LabelledTask, name: object) -> Method:
    """Return the method that a user's ``method`` names for this task, or else its default."""
    if name is None:
        return _default_method(task)
    asked = parse_method(name)
    methods = methods_for(task)
    if asked.name not in methods:
        others = " or ".join(each.keyword for each in methods.values() if not each.is_baseline)
        raise ValueError(f"{asked.keyword} is for items that have no rivals; use {others}")
    return methods[asked.name]


def parse_method(name: object) -> Method:
    """Return the method that a user's ``method`` names."""
    names = [method.name for method in METHODS.values() if not method.is_baseline]
    names.sort(key=lambda each: each != empirical.EMPIRICAL.name)  # Errors list the default first.
    return METHODS[check_choice(name, "method", names)]


def _default_method(task: LabelledTask) -> Method:
    """Return "empirical", except for pairs, entities and probabilities of classes in images."""
    if task.pairs is not None:
        return for_pairs.BY_RIVALS
    if isinstance(task, TagTask):
        return entities.PLUGIN_CUT
    are_label_maps = isinstance(task, ClassTask) and not task.sets.spans_rows
    # The study of set rules cross-validates, which takes two cases.
    has_cases = are_label_maps and task.sets.shape[0] >= 2 and task.values.items.size > 0
    if not (has_cases and isinstance(task.objective, Overlap)):
        return empirical.EMPIRICAL
    if task.logits:
        return expected.EXPECTED
    scores = task.values.dense()
    if task.lower_is_positive or not are_probabilities(scores.min(), scores.max()):
        return empirical.EMPIRICAL
    return expected.EXPECTED
