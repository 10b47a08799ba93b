"""Write validation.csv and test.csv: simulated orders, with a row for each candidate product.

The scores' odds are four times too high, as those of a model with class weights are.
"""

import numpy as np
import polars as pl

ORDERS = 5000
rng = np.random.default_rng(0)

for name in "validation", "test":
    candidates = rng.integers(2, 30, ORDERS)
    loyalty = np.repeat(rng.lognormal(-1, 0.7, ORDERS), candidates)
    proba = rng.beta(loyalty, 3)
    products = [rng.choice(1000, count, replace=False) for count in candidates]
    table = {
        "order_id": np.repeat(np.arange(ORDERS), candidates),
        "product_id": np.concatenate(products),
        "score": 4 * proba / (1 + 3 * proba),
        "label": (rng.random(len(proba)) < proba).astype(int),
    }
    pl.DataFrame(table).write_csv(f"{name}.csv", float_precision=4)
