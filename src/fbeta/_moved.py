"""Where the classes that released pickles name have gone.

A pickle names each class by its private module. This finder answers for the modules that no longer
exist, and looks their classes up by name.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Each old module, within the package, has the old names of its classes and their paths today.
_MOVED: dict[str, dict[str, str]] = {
    # Format 1.
    "_assess.compare": {"Comparison": "fbeta:Comparison"},
    "_assess.evaluate": {"Evaluation": "fbeta:Evaluation"},
    "_assess.interval": {"Interval": "fbeta:Interval"},
    "_assess.miscalibration": {"Miscalibration": "fbeta._assess.miscalibration:Miscalibration"},
    "_core.measure": {"Measure": "types:SimpleNamespace"},
    "_estimators.classifier": {"FBetaClassifier": "fbeta:FBetaClassifier"},
    "_estimators.classifier_models": {
        "OnePerLabel": "fbeta._learn.response:OnePerLabel",
        "Reader": "fbeta._learn.response:Response",
    },
    "_estimators.classifier_rules": {
        "Decider": "types:SimpleNamespace",
        "Task": "fbeta._learn.targets:ClassifierTarget",
    },
    "_estimators.latent_svc": {"LatentFBetaSVC": "fbeta:LatentFBetaSVC"},
    "_estimators.learner_tuning": {"Contest": "fbeta._learn.learner:OneVsRestRule"},
    "_estimators.logistic": {"FBetaLogisticRegression": "fbeta:FBetaLogisticRegression"},
    "_estimators.svc": {"FBetaSVC": "fbeta:FBetaSVC"},
    "_thresholds.goal": {"Goal": "types:SimpleNamespace"},
    # Format 2.
    "_arrays.precision": {"FloatFormat": "fbeta._data.conversion:FloatFormat"},
    "_calibration.calibration": {"Calibration": "fbeta:Calibration"},
    "_calibration.curves": {
        "Curves": "fbeta._calibrate.curves:Curves",
        "Line": "fbeta._calibrate.curves:Line",
        "Link": "fbeta._calibrate.curves:Link",
    },
    "_calibration.stacking.stack": {"Stack": "fbeta._calibrate.stack:Stack"},
    "_estimators.linear.feature_map": {"FeatureMap": "fbeta._learn.feature_map:FeatureMap"},
    "_estimators.linear.latent_svc": {"LatentFBetaSVC": "fbeta:LatentFBetaSVC"},
    "_estimators.linear.logistic": {"FBetaLogisticRegression": "fbeta:FBetaLogisticRegression"},
    "_estimators.linear.one_vs_rest": {"OneVsRestRule": "fbeta._learn.learner:OneVsRestRule"},
    "_estimators.linear.svc": {"FBetaSVC": "fbeta:FBetaSVC"},
    "_estimators.wrapper.classifier": {"FBetaClassifier": "fbeta:FBetaClassifier"},
    "_estimators.wrapper.decider": {"Decider": "types:SimpleNamespace"},
    "_estimators.wrapper.one_per_label": {"OnePerLabel": "fbeta._learn.response:OnePerLabel"},
    "_estimators.wrapper.response": {"Response": "fbeta._learn.response:Response"},
    "_estimators.wrapper.target": {"Target": "fbeta._learn.targets:ClassifierTarget"},
    "_expected.decision": {"Decision": "fbeta:Decision"},
    "_input.score_range": {"ScoreRange": "fbeta._data.score_scale:ScoreRange"},
    "_margin.descent": {"Descent": "fbeta._learn.margin.descent:Descent"},
    "_objectives.constraints": {
        "Floors": "fbeta._core.constraints:Floors",
        "ItemLimits": "fbeta._core.constraints:ItemLimits",
    },
    "_objectives.custom": {
        "Custom": "fbeta._core.measures:Custom",
        "Costs": "fbeta._core.measures:Costs",
    },
    "_objectives.proportion": {
        "Precision": "fbeta._core.measures:Precision",
        "Recall": "fbeta._core.measures:Recall",
    },
    "_objectives.symmetric": {
        "BalancedAccuracy": "fbeta._core.measures:BalancedAccuracy",
        "MatthewsCorrelation": "fbeta._core.measures:MatthewsCorrelation",
    },
    "_objectives.overlap": {
        "FBeta": "fbeta._core.measures:FBeta",
        "Jaccard": "fbeta._core.measures:Jaccard",
    },
    "_set_rules.gate": {"Gate": "fbeta._rule.gate:Gate"},
    "_set_rules.scaling": {"Scaling": "fbeta._calibrate.scaling:Scaling"},
    "_set_rules.set_rule": {
        "Selection": "fbeta._rule.set_rule:Selection",
        "SetRule": "fbeta._moved:OldTuple",
    },
    "_thresholds.curve": {"Curve": "fbeta:Curve"},
    "_thresholds.rule": {"Rule": "fbeta:Rule"},
    "_thresholds.rules.layout": {"SetLayout": "fbeta._rule.limits:SetLayout"},
    "_thresholds.rules.steps": {"Steps": "fbeta._moved:OldTuple"},
    "_thresholds.sketch": {"Sketch": "fbeta._tune.sketch:Sketch"},
    "_thresholds.tally": {"Tally": "fbeta:Tally"},
    "_uncertainty.compare": {"Comparison": "fbeta:Comparison"},
    "_uncertainty.interval": {"Interval": "fbeta:Interval"},
    "_validation.evaluate": {"Evaluation": "fbeta:Evaluation"},
    "_validation.miscalibration": {"Miscalibration": "fbeta._assess.miscalibration:Miscalibration"},
}
# The estimators' pickles also hold the names of attributes.
_RENAMED = {"_contest": "_one_vs_rest", "_task": "_target", "reader": "response", "task": "target"}


def with_current_names(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled object's attributes, under their names today."""
    return {_RENAMED.get(name, name): value for name, value in state.items()}


class OldTuple(tuple[Any, ...]):
    """Stands in for a named tuple that no longer exists, until its owner takes it apart."""

    def __new__(cls, *fields: Any) -> "OldTuple":
        return super().__new__(cls, fields)


class _OldModules:
    """A finder and a loader, for `sys.meta_path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_package = any(f"fbeta.{old}".startswith(f"{name}.") for old in _MOVED)
        if not (is_package or name in {f"fbeta.{old}" for old in _MOVED}):
            return None
        return ModuleSpec(name, self, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        classes = _MOVED.get(module.__name__.removeprefix("fbeta."), {})
        for name, path in classes.items():
            setattr(module, name, resolve_name(path))


def keep_old_pickles_loading() -> None:
    """Install the finder. Unpickling imports the package first, and so comes by here."""
    sys.meta_path.append(_OldModules())
