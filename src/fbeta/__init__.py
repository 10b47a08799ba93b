"""Exact thresholds, exact decisions and direct training for F1, F-beta, Dice and Jaccard.

Examples
--------
>>> import fbeta
>>> fbeta.tune([0, 0, 1, 1], [0.1, 0.2, 0.4, 0.9]).threshold
0.3
>>> fbeta.decide([0.4, 0.4, 0.01]).selected
array([ True,  True, False])
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

__version__ = "0.1.0"

# Each name is imported on first use: scikit-learn alone takes seconds to load.
_HOMES = {
    "Calibration": "_calibration.calibration",
    "Comparison": "_assess.compare",
    "Curve": "_thresholds.curve",
    "Decision": "_expected.decision",
    "Evaluation": "_assess.evaluate",
    "FBetaClassifier": "_estimators.classifier",
    "FBetaLogisticRegression": "_estimators.logistic",
    "FBetaSVC": "_estimators.svc",
    "Interval": "_assess.interval",
    "LatentFBetaSVC": "_estimators.latent_svc",
    "Rule": "_thresholds.rule",
    "Tally": "_thresholds.tally",
    "adjust_prior": "_calibration.prior",
    "calibrate": "_calibration.calibrate",
    "compare": "_assess.compare",
    "curve": "_thresholds.curve",
    "decide": "_expected.decide",
    "decide_joint": "_expected.joint",
    "estimate_prevalence": "_calibration.prior",
    "evaluate": "_assess.evaluate",
    "expected_curve": "_expected.expected",
    "expected_score": "_expected.expected",
    "interval": "_assess.interval",
    "load": "_load",
    "score": "_scoring.score",
    "set_scores": "_scoring.score",
    "tune": "_thresholds.tune",
}
_MODULES = ("bounds", "optimize")

if not _TYPE_CHECKING:
    __all__ = [*_HOMES, *_MODULES]

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return _import_module(f"fbeta.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'fbeta' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"fbeta.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
