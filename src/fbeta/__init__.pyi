from . import bounds, optimize
from . import torch as torch
from ._assess.compare import Comparison, compare
from ._assess.evaluate import Evaluation, evaluate
from ._assess.interval import Interval, interval
from ._assess.labelling import sample_to_label
from ._assess.score import score, set_scores
from ._calibrate.calibration import Calibration, calibrate
from ._calibrate.label_shift import adjust_prior, estimate_prevalence
from ._decide.decide import decide, expected_curve, expected_score
from ._decide.decision import Decision
from ._decide.joint import decide_joint
from ._learn.classifier import FBetaClassifier
from ._learn.latent_svc import LatentFBetaSVC
from ._learn.logistic_regression import FBetaLogisticRegression
from ._learn.svc import FBetaSVC
from ._rule.load import load
from ._rule.rule import Rule
from ._tune.curve import Curve, curve
from ._tune.tally import Tally
from ._tune.tune import tune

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
    "sample_to_label",
    "score",
    "set_scores",
    "tune",
]
