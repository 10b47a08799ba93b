"""The table of methods, which `tune`, `evaluate`, `FBetaClassifier` and the command all read.

docs/architecture.md shows how to add one.
"""

from fbeta._core.messages import check_choice
from fbeta._tune.methods import baselines, empirical, expected, plugin, stacked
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


def parse_method(name: object) -> Method:
    """Return the method that a user's ``method`` names."""
    names = [method.name for method in METHODS.values() if not method.is_baseline]
    names.sort(key=lambda each: each != empirical.EMPIRICAL.name)  # Errors list the default first.
    return METHODS[check_choice(name, "method", names)]
