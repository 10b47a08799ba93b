from . import bounds, optimize
from . import torch as torch
from ._calibration.calibrate import calibrate
from ._calibration.calibration import Calibration
from ._calibration.prior import adjust_prior, estimate_prevalence
from ._estimators.linear.latent_svc import LatentFBetaSVC
from ._estimators.linear.logistic import FBetaLogisticRegression
from ._estimators.linear.svc import FBetaSVC
from ._estimators.wrapper.classifier import FBetaClassifier
from ._expected.decide import decide
from ._expected.decision import Decision
from ._expected.expected import expected_curve, expected_score
from ._expected.joint import decide_joint
from ._load import load
from ._scoring.score import score, set_scores
from ._thresholds.curve import Curve, curve
from ._thresholds.rule import Rule
from ._thresholds.tally import Tally
from ._thresholds.tune import tune
from ._uncertainty.compare import Comparison, compare
from ._uncertainty.interval import Interval, interval
from ._validation.evaluate import Evaluation, evaluate

__version__: str
__all__ = [
    "Calibration",
    "Comparison",
    "Curve",
    "Decision",
    "Evaluation",
    "FBetaClassifier",
    "FBetaLogisticRegression",
    "FBetaSVC",
    "Interval",
    "LatentFBetaSVC",
    "Rule",
    "Tally",
    "adjust_prior",
    "bounds",
    "calibrate",
    "compare",
    "curve",
    "decide",
    "decide_joint",
    "estimate_prevalence",
    "evaluate",
    "expected_curve",
    "expected_score",
    "interval",
    "load",
    "optimize",
    "score",
    "set_scores",
    "tune",
]
