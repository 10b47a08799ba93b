"""Where the classes that released pickles name have gone.

A pickle names each class by its private module. This finder answers for the modules that no longer
exist, with just those classes.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_LINEAR = "fbeta._estimators.linear"
_WRAPPER = "fbeta._estimators.wrapper"
# Each old module has the old names of its classes, and their paths today.
_MOVED: dict[str, dict[str, str]] = {
    "fbeta._assess": {},
    "fbeta._assess.compare": {"Comparison": "fbeta:Comparison"},
    "fbeta._assess.evaluate": {"Evaluation": "fbeta:Evaluation"},
    "fbeta._assess.interval": {"Interval": "fbeta:Interval"},
    "fbeta._assess.miscalibration": {
        "Miscalibration": "fbeta._validation.miscalibration:Miscalibration"
    },
    "fbeta._core": {},
    "fbeta._core.measure": {"Measure": "types:SimpleNamespace"},
    "fbeta._estimators.classifier": {"FBetaClassifier": "fbeta:FBetaClassifier"},
    "fbeta._estimators.classifier_models": {
        "OnePerLabel": f"{_WRAPPER}.one_per_label:OnePerLabel",
        "Reader": f"{_WRAPPER}.response:Response",
    },
    "fbeta._estimators.classifier_rules": {
        "Decider": f"{_WRAPPER}.decider:Decider",
        "Task": f"{_WRAPPER}.target:Target",
    },
    "fbeta._estimators.latent_svc": {"LatentFBetaSVC": "fbeta:LatentFBetaSVC"},
    "fbeta._estimators.learner_tuning": {"Contest": f"{_LINEAR}.one_vs_rest:OneVsRestRule"},
    "fbeta._estimators.logistic": {"FBetaLogisticRegression": "fbeta:FBetaLogisticRegression"},
    "fbeta._estimators.svc": {"FBetaSVC": "fbeta:FBetaSVC"},
    "fbeta._thresholds.goal": {"Goal": "types:SimpleNamespace"},
}
# The estimators' pickles also hold the names of attributes.
_RENAMED = {"_contest": "_one_vs_rest", "_task": "_target", "reader": "response", "task": "target"}


def with_current_names(state: dict[str, Any]) -> dict[str, Any]:
    """A pickled object's attributes, under their names today."""
    return {_RENAMED.get(name, name): value for name, value in state.items()}


class _OldModules:
    """A finder and a loader, for `sys.meta_path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _MOVED:
            return None
        return ModuleSpec(name, self, is_package=not _MOVED[name])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, path in _MOVED[module.__name__].items():
            setattr(module, name, resolve_name(path))


def keep_old_pickles_loading() -> None:
    """Install the finder. Unpickling imports the package first, and so comes by here."""
    sys.meta_path.insert(0, _OldModules())
