"""Where the classes that released pickles name have gone.

A pickle names each class by its private module. A finder answers for the modules that no longer
exist, and looks their classes up by name.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, Self

# These modules of earlier releases are gone, with all that lay within them.
_OLD_MODULES = (
    "_arrays",
    "_assess.compare",
    "_assess.interval",
    "_assess.miscalibration",
    "_calibration",
    "_core.measure",
    "_estimators",
    "_expected",
    "_input",
    "_margin",
    "_objectives",
    "_set_rules",
    "_thresholds",
    "_uncertainty",
    "_validation",
)
# Each private class has its old name and its path today. Public classes need no entry. One that is
# gone becomes a namespace or an `OldTuple`, which its owner's `__setstate__` takes apart.
_OLD_CLASSES = {
    "BalancedAccuracy": "fbeta._core.measures:BalancedAccuracy",
    "Contest": "fbeta._learn.learner:OneVsRestRule",
    "Costs": "fbeta._core.measures:Costs",
    "Curves": "fbeta._calibrate.curves:Curves",
    "Custom": "fbeta._core.measures:Custom",
    "Decider": "types:SimpleNamespace",
    "Descent": "fbeta._learn.margin.descent:Descent",
    "FBeta": "fbeta._core.measures:FBeta",
    "FeatureMap": "fbeta._learn.feature_map:FeatureMap",
    "FloatFormat": "fbeta._data.conversion:FloatFormat",
    "Floors": "fbeta._core.constraints:Floors",
    "Gate": "fbeta._rule.gate:Gate",
    "Goal": "types:SimpleNamespace",
    "ItemLimits": "fbeta._core.constraints:ItemLimits",
    "Jaccard": "fbeta._core.measures:Jaccard",
    "Line": "fbeta._calibrate.curves:Line",
    "Link": "fbeta._calibrate.curves:Link",
    "MatthewsCorrelation": "fbeta._core.measures:MatthewsCorrelation",
    "Measure": "types:SimpleNamespace",
    "Miscalibration": "fbeta._assess.miscalibration:Miscalibration",
    "OnePerLabel": "fbeta._learn.response:OnePerLabel",
    "OneVsRestRule": "fbeta._learn.learner:OneVsRestRule",
    "Precision": "fbeta._core.measures:Precision",
    "Reader": "fbeta._learn.response:Response",
    "Recall": "fbeta._core.measures:Recall",
    "Response": "fbeta._learn.response:Response",
    "Scaling": "fbeta._calibrate.scaling:Scaling",
    "ScoreRange": "fbeta._data.score_scale:ScoreRange",
    "Selection": "fbeta._rule.set_rule:Selection",
    "SetLayout": "fbeta._rule.limits:SetLayout",
    "SetRule": "fbeta._moved:OldTuple",
    "Sketch": "fbeta._tune.sketch:Sketch",
    "Stack": "fbeta._calibrate.stack:Stack",
    "Steps": "fbeta._moved:OldTuple",
    "Target": "fbeta._learn.targets:ClassifierTarget",
    "Task": "fbeta._learn.targets:ClassifierTarget",
}
# The estimators' pickles also hold the names of attributes.
_RENAMED = {"_contest": "_one_vs_rest", "_task": "_target", "reader": "response", "task": "target"}


def with_current_names(state: dict[str, Any]) -> dict[str, Any]:
    """Return a pickled object's attributes under their names today."""
    return {_RENAMED.get(name, name): value for name, value in state.items()}


class OldTuple(tuple[Any, ...]):
    """Stands in for a named tuple that no longer exists, until its owner takes it apart."""

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls, fields)


class _OldModuleFinder:
    """A finder and a loader for `sys.meta_path`, which is asked after all the others."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not any(f"{name}.".startswith(f"fbeta.{old}.") for old in _OLD_MODULES):
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _find_class


def _find_class(name: str) -> Any:
    if name.startswith("_"):  # Tools probe every module for names such as `__file__`.
        raise AttributeError(name)
    return resolve_name(_OLD_CLASSES.get(name, f"fbeta:{name}"))


def keep_old_pickles_loading() -> None:
    """Install the finder. Unpickling imports the package first, and so comes by here."""
    sys.meta_path.append(_OldModuleFinder())
