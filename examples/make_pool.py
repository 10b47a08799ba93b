"""Write pool.csv: 50,000 simulated comments with a model's scores, and no labels.

truth.csv has the labels that moderators would give. The model's odds are three times too high.
"""

import numpy as np
import polars as pl
from scipy.special import expit

rng = np.random.default_rng(1)
log_odds = rng.normal(-7, 5, 50_000)
ids = {"id": np.arange(len(log_odds))}
pl.DataFrame(ids | {"score": expit(log_odds + np.log(3)).round(6)}).write_csv("pool.csv")
is_abuse = rng.random(len(log_odds)) < expit(log_odds)
pl.DataFrame(ids | {"label": is_abuse.astype(int)}).write_csv("truth.csv")
