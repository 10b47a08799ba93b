"""Baskets: how many products to predict for each order, which no single threshold gets right.

The orders are simulated. Each has its own candidates, and may turn out empty.
"""

import numpy as np

import fbeta

rng = np.random.default_rng(0)
candidates = rng.integers(2, 30, 20_000)
order = np.repeat(np.arange(len(candidates)), candidates)
loyalty = np.repeat(rng.lognormal(-1, 0.7, len(candidates)), candidates)
proba = rng.beta(loyalty, 3)
past, bought = rng.random((2, len(proba))) < proba

baskets = {"by": order, "zero_division": 1}
rule = fbeta.tune(past, proba, **baskets)
decision = fbeta.decide(proba, **baskets)
for name, predicted in {
    "cut at 0.5": proba >= 0.5,
    f"best single threshold, {rule.threshold:.3f}": rule.predict(proba),
    f"decide, which expected {decision.expected:.3f}": decision.selected,
}.items():
    print(f"F1 per order {fbeta.score(bought, predicted, **baskets):.3f}  {name}")
