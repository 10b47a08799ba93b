"""Which approach to recommend, given their held-out scores."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fbeta._core.measures import Objective
from fbeta._tune.methods import METHODS

_LEVEL = 0.05
# A simpler approach is recommended unless the best is ahead by more than this.
_NEGLIGIBLE = 0.005


class Recommendation(NamedTuple):
    """The approach to take, why, and whether the data show any difference."""

    approach: str
    reason: str
    decisive: bool


def descriptions_for(has_classes: bool) -> dict[str, str]:
    """Return the words for each approach. With exclusive classes, the default is argmax."""
    descriptions = {name: method.description for name, method in METHODS.items()}
    return descriptions | {"default": "argmax"} if has_classes else descriptions


def recommend(
    scores: dict[str, float],
    p_value: Callable[[str, str], float],
    objective: Objective,
    *,
    trust_raw: bool,
    descriptions: dict[str, str],
) -> Recommendation:
    """Choose among `scores`, simplest first. Without `trust_raw`, `decide` is ruled out."""
    if any(map(math.isnan, scores.values())):
        raise ValueError("there is nothing to evaluate: y_true has no positives that count")
    if len(scores) == 1:
        ((only, score),) = scores.items()
        reason = f"Use {descriptions[only]}, the only approach that applies: it scores {score:.3f}"
        return Recommendation(only, f"{reason} on held-out rows.", decisive=True)
    eligible = [key for key in scores if trust_raw or key != "decide"]
    best = max(eligible, key=scores.__getitem__)
    level = _LEVEL / (len(scores) - 1)  # Bonferroni's correction.

    def beaten_by(winner: str) -> list[str]:
        lower = [key for key in scores if scores[key] < scores[winner]]
        return [key for key in lower if p_value(winner, key) < level]

    beaten = beaten_by(best)
    negligible = objective.tolerance(_NEGLIGIBLE, scores[best])
    chosen = next(key for key in eligible if scores[key] >= scores[best] - negligible)
    if not beaten:
        return _without_evidence(chosen, scores, descriptions)

    reason = f"Use {descriptions[chosen]}: it scores {scores[chosen]:.3f} on held-out rows"
    if chosen != best:
        reason += f", within {negligible:.2g} of the best and simpler"
        beaten = beaten_by(chosen)
    if beaten:
        losers = [f"{descriptions[key]} ({scores[key]:.3f})" for key in beaten]
        reason += f", clearly above {_in_words(losers, 'and')}"
    if level_with := [descriptions[key] for key in eligible if key not in (*beaten, chosen, best)]:
        reason += f"; the data cannot tell it from {_in_words(level_with, 'or')}"
    return Recommendation(chosen, f"{reason}.", decisive=True)


def _without_evidence(
    leader: str, scores: dict[str, float], descriptions: dict[str, str]
) -> Recommendation:
    """The lead is noise, so go by what does best in general."""
    chosen = leader
    why = "which is as good as any"
    steady = [approach for approach in ("expected", "plugin") if approach in scores]
    if steady and leader not in ("default", "stacked"):
        chosen = steady[0]
        why = "the steadiest on little data"
    spread = f"{min(scores.values()):.3f} to {max(scores.values()):.3f}"
    reason = f"The data cannot tell the approaches apart ({spread}), so use "
    return Recommendation(chosen, f"{reason}{descriptions[chosen]}, {why}.", decisive=False)


def _in_words(phrases: list[str], conjunction: str) -> str:
    if len(phrases) == 1:
        return phrases[0]
    return f"{', '.join(phrases[:-1])} {conjunction} {phrases[-1]}"
