"""The loops of stacking. None costs more than a fixed amount for each stored score.

Scores lie flat, row by row, each row between two `offsets`.
"""

import numpy as np

from fbeta._core.jit import bare_kernel, kernel, subkernel, vector_kernel
from fbeta._core.types import Array, Bools, Floats, Ints

_TILE = 128


@bare_kernel
def describe_rows(
    offsets: Ints,
    columns: Ints,
    log_odds: Floats,
    proba: Floats,
    centres: Floats,
    wanted: Ints,
    context: Floats,
) -> None:
    """For each `wanted` item, in ascending order: its log-odds, and three facts about the others.

    Those are their highest log-odds, their total probability, and the mean excess of their
    log-odds over their columns' `centres`.
    """
    done = 0
    for row in range(len(offsets) - 1):
        start = offsets[row]
        stop = offsets[row + 1]
        if done == len(wanted) or wanted[done] >= stop:
            continue
        best = second = -np.inf
        mass = excess = 0.0
        for at in range(np.uintp(start), np.uintp(stop)):
            value = log_odds[at]
            if value > second:
                second = min(best, value)
                best = max(best, value)
            mass += proba[at]
            excess += value - centres[np.uintp(columns[at])]
        others = max(1, stop - start - 1)
        while done < len(wanted) and wanted[done] < stop:
            item = wanted[done]
            own = log_odds[item]
            context[0, done] = own
            context[1, done] = second if own == best else best
            context[2, done] = mass - proba[item]
            context[3, done] = (excess - (own - centres[columns[item]])) / others
            done += 1


@bare_kernel
def add_context(columns: Ints, context: Floats, weights: Floats, log_odds: Floats) -> None:
    """Add each item's context, under the weights of its column.

    A matrix product would not do: its rounding may depend on the other items.
    """
    for at in range(len(columns)):
        column = np.uintp(columns[at])
        total = log_odds[at]
        for feature in range(len(context)):
            total += weights[column, feature] * context[feature, at]
        log_odds[at] = total


@kernel
def add_neighbours(
    offsets: Ints,
    columns: Ints,
    proba: Floats,
    edges: Ints,
    neighbours: Ints,
    weights: Floats,
    log_odds: Floats,
) -> None:
    """Add the weighted probabilities of each item's neighbours in its row. Absent ones are 0."""
    in_row = np.zeros(len(edges) - 1)
    for row in range(len(offsets) - 1):
        items = range(offsets[row], offsets[row + 1])
        for at in items:
            in_row[columns[at]] = proba[at]
        for at in items:
            total = 0.0
            for pair in range(np.uintp(edges[columns[at]]), np.uintp(edges[columns[at] + 1])):
                total += weights[pair] * in_row[np.uintp(neighbours[pair])]
            log_odds[at] += total
        for at in items:
            in_row[columns[at]] = 0.0


@kernel
def draw_surprises(columns: Ints, proba: Floats, truth: Bools, rates: Floats, kept: Bools) -> None:
    """Keep each item with the chance ``rate * abs(truth - proba)``, by systematic sampling."""
    owed = np.full(len(rates), 0.5)
    for at in range(len(columns)):
        column = np.uintp(columns[at])
        due = owed[column] + min(1.0, rates[column] * abs(np.float64(truth[at]) - proba[at]))
        whole = np.floor(due)  # A comparison would compile to a branch, which is a coin toss.
        kept[at] = whole > 0
        owed[column] = due - whole


@subkernel
def _enter(merit: float, entrant: int, merits: Floats, entrants: Array) -> None:
    """Put an entrant in a ranking, whose last it beats and pushes out."""
    place = len(merits) - 1
    while place > 0 and merits[place - 1] < merit:
        merits[place] = merits[place - 1]
        entrants[place] = entrants[place - 1]
        place -= 1
    merits[place] = merit
    entrants[place] = entrant


@bare_kernel
def find_leaders(
    offsets: Ints,
    columns: Ints,
    proba: Floats,
    means: Floats,
    leader_offsets: Ints,
    leaders: Ints,
    deviations: Floats,
) -> None:
    """The columns of each row that are furthest from their `means`, and how far they are."""
    for row in range(len(offsets) - 1):
        first = leader_offsets[row]
        merits = deviations[first : leader_offsets[row + 1]]
        entrants = leaders[first : leader_offsets[row + 1]]
        least = -1.0
        for place in range(len(merits)):
            merits[place] = least
        for at in range(np.uintp(offsets[row]), np.uintp(offsets[row + 1])):
            distance = abs(proba[at] - means[np.uintp(columns[at])])
            if distance > least:
                _enter(distance, np.intp(at) - offsets[row], merits, entrants)
                least = merits[-1]
        for place in range(len(entrants)):
            item = offsets[row] + entrants[place]
            entrants[place] = columns[item]
            merits[place] = proba[item] - means[columns[item]]


@kernel
def choose_neighbours(
    labels: Ints,
    edges: Ints,
    rows: Ints,
    residuals: Floats,
    variances: Floats,
    leader_offsets: Ints,
    leaders: Ints,
    deviations: Floats,
    column_count: int,
    significant: float,
    neighbours: Ints,
) -> None:
    """For each label, rank the leaders of the `rows` that its items lie in, between two `edges`.

    First come those whose squared z-score against the label's residuals is `significant`, and then
    those that carry the most information. Places that no leader takes are left as they are.
    """
    totals = np.zeros((column_count, 3))  # The information, the score and the score's variance.
    met_by = np.full(column_count, -1)
    met = np.empty(column_count + 1, np.intp)
    merits = np.empty(neighbours.shape[1])
    for group in range(len(labels)):
        count = 0
        for item in range(edges[group], edges[group + 1]):
            for at in range(leader_offsets[rows[item]], leader_offsets[rows[item] + 1]):
                other = np.uintp(leaders[at])
                met[count] = leaders[at]  # It stays only if it is new, without a branch.
                count += met_by[other] != group
                met_by[other] = group
                score = residuals[item] * deviations[at]
                totals[other, 0] += variances[item] * deviations[at] ** 2
                totals[other, 1] += score
                totals[other, 2] += score**2

        merits[:] = 0.0
        most = 0.0
        for other in met[:count]:
            most = max(most, totals[other, 0])
        for other in met[:count]:
            merit = totals[other, 0]
            z_squared = totals[other, 1] ** 2 / (totals[other, 2] + 1)
            if z_squared > significant:
                merit = most + z_squared
            if other != labels[group] and merit > merits[-1]:
                _enter(merit, other, merits, neighbours[group])
            totals[other] = 0.0


@kernel
def gather_neighbours(
    offsets: Ints,
    columns: Ints,
    proba: Floats,
    means: Floats,
    wanted: Ints,
    groups: Ints,
    places: Ints,
    neighbours: Ints,
    first_feature: int,
    design: Floats,
) -> None:
    """Write the centred probabilities of each `wanted` item's neighbours at its place in `design`.

    The items are in ascending order. Each has a group, whose row of `neighbours` it uses.
    """
    in_row = -means
    done = 0
    for row in range(len(offsets) - 1):
        if done == len(wanted) or wanted[done] >= offsets[row + 1]:
            continue
        items = range(np.uintp(offsets[row]), np.uintp(offsets[row + 1]))
        for at in items:
            column = np.uintp(columns[at])
            in_row[column] = proba[at] - means[column]
        while done < len(wanted) and wanted[done] < offsets[row + 1]:
            for rank in range(neighbours.shape[1]):
                other = np.uintp(neighbours[groups[done], rank])
                design[places[done], first_feature + rank] = in_row[other]
            done += 1
        for at in items:
            column = np.uintp(columns[at])
            in_row[column] = -means[column]


@vector_kernel
def apply_coefficients(design: Floats, edges: Ints, coefficients: Floats, products: Floats) -> None:
    """Each row of `design` times the coefficients of its group, which lies between two `edges`."""
    for group in range(len(edges) - 1):
        for item in range(np.uintp(edges[group]), np.uintp(edges[group + 1])):
            total = 0.0
            for feature in range(design.shape[1]):
                total += design[item, feature] * coefficients[group, feature]
            products[item] = total


@vector_kernel
def add_derivatives(
    design: Floats,
    edges: Ints,
    residuals: Floats,
    variances: Floats,
    gradients: Floats,
    hessians: Floats,
) -> None:
    """Add up each group's ``X.T @ residuals`` and ``X.T @ diag(variances) @ X``."""
    width = design.shape[1]
    tile = np.empty((width, _TILE))  # Transposed, so that the sums run along memory.
    weighted = np.empty(_TILE)
    for group in range(len(edges) - 1):
        for start in range(edges[group], edges[group + 1], _TILE):
            size = min(_TILE, edges[group + 1] - start)
            part = design[start : start + size]
            own_residuals = residuals[start : start + size]
            own_variances = variances[start : start + size]
            for item in range(size):
                for feature in range(width):
                    tile[feature, item] = part[item, feature]
            for feature in range(width):
                total = 0.0
                for item in range(size):
                    total += tile[feature, item] * own_residuals[item]
                    weighted[item] = tile[feature, item] * own_variances[item]
                gradients[group, feature] += total
                for other in range(feature + 1):
                    total = 0.0
                    for item in range(size):
                        total += weighted[item] * tile[other, item]
                    hessians[group, feature, other] += total
                    hessians[group, other, feature] = hessians[group, feature, other]
