"""`tune` on a lazy frame, whose engine fills the cells that the exact search narrows."""

from dataclasses import replace
from functools import partial

from fbeta._core.constraints import refuse_certificate
from fbeta._core.messages import argument
from fbeta._core.narrowing import Cells
from fbeta._data import frames
from fbeta._data.backends import open_array
from fbeta._data.counts import SetCounts, as_averaged
from fbeta._data.score_scale import range_of
from fbeta._data.truth import Unscored
from fbeta._rule.rule import Rule
from fbeta._tune.cuts.best_cut import Cuts, Goal, best_of_cells, join_cuts, open_cells
from fbeta._tune.cuts.histogram import SAMPLE_SIZE
from fbeta._tune.cuts.poor_cuts import (
    check_direction_of_cuts,
    feasible_cuts,
    label_names,
    warn_of_poor_cuts,
)
from fbeta._tune.fitted_rule import Fit, as_rule, reversed_rule
from fbeta._tune.methods import parse_method
from fbeta._tune.methods.empirical import EMPIRICAL, thresholds_of_cuts


def tune_in_engine(table: "frames.LazyTable", method: str | None) -> Rule:
    """Return the rule that `tune` would find for the same columns in memory."""
    task = table.placeholder_task()
    if method is not None and parse_method(method) is not EMPIRICAL:
        frames.refuse_lazy(argument("method", method))
    if task.floors.confidence is not None and not task.has_independent_items:
        refuse_certificate(
            "with weights or pooled labels that takes all the scores, which a lazy frame keeps",
            remedy="Collect a sample of its rows",
        )
    engine = frames.EngineCells(table, pooled=not task.per_label, negated=task.lower_is_positive)
    unscored = task.labelled_items().unscored

    def best_cuts(goal: Goal) -> Cuts:
        tables = narrowed_in_engine(engine, goal, unscored)
        return join_cuts(
            [best_of_cells(cells, goal.of(at), unscored.of(at)) for at, cells in enumerate(tables)]
        )

    goal = Goal(task.objective, task.floors)
    cuts = best_cuts(goal)
    names = label_names(task.values.columns, len(cuts.value)) if task.per_label else None
    if task.checks_direction:
        check_direction_of_cuts(cuts, names)
    feasible = feasible_cuts(goal, lambda eased, at: best_cuts(eased).value[at], cuts, names)
    warn_of_poor_cuts(cuts, task.objective, names)

    found = thresholds_of_cuts(
        feasible,
        task.objective,
        task.values.precision,
        task.pooled_missed,
        per_label=task.per_label,
    )
    if task.average == "weighted":
        counts = as_averaged(task, SetCounts(found.counts))
        found = found._replace(score=counts.mean_score(task.objective))
    rule = as_rule(Fit(found.predictor, figures=found.figures, labels=engine.labels), task)
    sample = open_array(engine.sample(SAMPLE_SIZE), "scores")
    rule = replace(rule, _score_range=range_of(sample, logits=task.logits))
    return reversed_rule(rule, probabilities=False) if task.lower_is_positive else rule


def narrowed_in_engine(engine: "frames.EngineCells", goal: Goal, unscored: Unscored) -> list[Cells]:
    """Split each set's cells until its best cut is at an edge."""
    sets = range(len(engine.tables))
    rules = [partial(open_cells, goal.of(at), unscored.of(at)) for at in sets]
    engine.narrow(rules, has_bounds=goal.can_be_narrowed)
    return engine.tables
