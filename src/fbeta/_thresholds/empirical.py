"""The exact best thresholds on the rows given."""

from dataclasses import replace

import numpy as np

from fbeta._core.arrays import is_lazy
from fbeta._core.messages import argument, warn
from fbeta._core.scale import unit_share
from fbeta._core.truth import Labelled
from fbeta._thresholds.goal import Goal
from fbeta._thresholds.outcome import check_feasible, rule_from_cuts
from fbeta._thresholds.problems import checking_scores, separate_problem, shared_problem
from fbeta._thresholds.rule import Rule
from fbeta._thresholds.search import Problem, best_cuts


def empirical_rule(data: Labelled, goal: Goal, *, per_label: bool, threads: int = 1) -> Rule:
    """The best threshold for each set if `per_label`, and otherwise the best for all of them."""
    with checking_scores(data):
        problem = separate_problem(data) if per_label else one_threshold(data, goal, threads)
        goal = replace(goal, empty_mean=problem.empty_mean)
        cuts, labels = best_cuts(problem, goal, threads)
    check_feasible(cuts, goal, lambda g: best_cuts(problem, g, threads)[0], data.names, per_label)
    # An absent entry would be 0 in the dense matrix, which should get the same threshold.
    above_absent = (problem.unscored.absent > 0) & (cuts["upper"] > 0)
    cuts["lower"][above_absent] = np.maximum(cuts["lower"][above_absent], 0)
    if cuts["positives"].any():
        warn_of_empty_sets(problem, goal)
    rule = rule_from_cuts(cuts, goal, labels, data.names, data.precision, per_label)
    return rule if is_lazy(data.values) else replace(rule, _unit_share=unit_share(data.values))


def one_threshold(data: Labelled, goal: Goal, threads: int) -> Problem:
    """The search for a single threshold, whether there is one set or many."""
    if data.sets.count == 1 and data.set_weights is None:
        return separate_problem(data)
    return shared_problem(data, goal.measure, threads)


def warn_of_empty_sets(problem: Problem, goal: Goal) -> None:
    """Say so if the default ``zero_division`` bears on a shared threshold."""
    if goal.measure.warns and problem.sets_without_positives:
        warn(
            f"{problem.sets_without_positives} of the sets have no positives, and score 0 whatever "
            f"is selected; pass {argument('zero_division', 1)} to reward leaving them empty, or "
            f"{argument('zero_division', 0)}"
        )
