"""The drift recipe beside a fixed threshold: on real months, and when only the share changes."""

import argparse

import numpy as np
from harness import load_dataset, publish

import fbeta

MODELS = ("weak", "strong")
SPANS = ((1, 6), (5, 6), (7, 12), (9, 11))
SHARES = (0.003, 0.05, 0.3)
BATCH_ROWS = 20_000
BATCHES = {"month": None, "week": 4900, "day": 700}  # Their rows, unless the month is whole.
FEWEST_POSITIVES = 30


class Past:
    """What is learnt from the labelled rows."""

    def __init__(self, y, scores):
        self.fixed = fbeta.tune(y, scores)
        self.calibration = fbeta.calibrate(y, scores)
        self.reference = self.calibration.predict(scores)
        self.before = y.mean()

    def estimate(self, proba, reference):
        """None if it is refused."""
        try:
            return fbeta.estimate_prevalence(proba, self.before, reference=reference)
        except ValueError:
            return None

    def select(self, scores):
        """Each rival's selection from a batch, and whether the estimate was refused."""
        proba = self.calibration.predict(scores)
        tested = self.estimate(proba, self.reference)
        # A reference of one row can show nothing, so this estimate is never refused.
        untested = self.estimate(proba, [self.before])
        fixed = self.fixed.predict(scores)
        plain = fbeta.decide(proba, zero_division=0).selected
        adjusted = fbeta.adjust_prior(proba, self.before, untested)
        always = fbeta.decide(adjusted, zero_division=0).selected
        is_trusted = tested and self.before * len(scores) >= FEWEST_POSITIVES
        return [fixed, plain, always, always if is_trusted else fixed], tested is None

    def compare(self, periods, batch_rows=None):
        """Decide periods of labels and scores, each whole or in batches.

        Return the fixed threshold's mean F1, each rival's gain on it, and each batch's refusal.
        """
        f1 = []
        refusals = []
        for y, scores in periods:
            batches = np.array_split(scores, len(y) // (batch_rows or len(y)))
            selections, refused = zip(*map(self.select, batches), strict=True)
            f1.append([100 * fbeta.score(y, each) for each in np.hstack(selections)])
            refusals += refused
        fixed, *others = np.mean(f1, axis=0)
        return fixed, np.subtract(others, fixed), refusals


def real_months(data, model, batch_rows):
    """The means over the spans of labelled months, with each rival's worst gain."""
    y, month = data["y"], data["month"]
    found = []
    for first, last in SPANS:
        is_past = (month >= first) & (month <= last)
        past = Past(y[is_past], data[model][is_past])
        others = [month == each for each in np.unique(month[~is_past])]
        found.append(past.compare([(y[rows], data[model][rows]) for rows in others], batch_rows))
    fixed, gains, refusals = zip(*found, strict=True)
    cells = [f"{each.mean():+.1f} ({each.min():+.1f})" for each in np.transpose(gains)]
    return [f"{np.mean(fixed):.1f}", *cells, f"{np.concatenate(refusals).mean():.0%}"]


def pure_shifts(data, draws=20):
    rng = np.random.default_rng(0)
    is_past = rng.random(len(data["y"])) < 0.5
    y = data["y"][~is_past]
    for model in MODELS:
        past = Past(data["y"][is_past], data[model][is_past])
        scores = data[model][~is_past]
        for share in SHARES:
            chance = np.where(y, share / y.sum(), (1 - share) / (~y).sum())
            batches = rng.choice(len(y), (draws, BATCH_ROWS), p=chance)
            fixed, (plain, _, recipe), _ = past.compare((y[rows], scores[rows]) for rows in batches)
            yield [f"{model}, {share:.1%}", f"{fixed:.1f}", f"{plain:+.1f}", f"{recipe:+.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", required=True, help="a folder of data sets: see docs/measurements/data.md"
    )
    flights = load_dataset(parser.parse_args().data, "pool_flights")
    months = [
        [f"{model}, {batch}", *real_months(flights, model, rows)]
        for model in MODELS
        for batch, rows in BATCHES.items()
    ]
    header = ["Model, batch", "Fixed threshold", "`decide`", "Always adjusted", "Recipe", "Refused"]
    publish("drift.md", "months", header, months)
    header = ["Model, new prevalence", "Fixed threshold", "`decide`", "Recipe"]
    publish("drift.md", "shifts", header, pure_shifts(flights))
