"""F1, precision and recall by threshold on digits.csv. It draws curve.png."""

from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

import fbeta

table = pl.read_csv(Path(__file__).with_name("digits.csv"))
figure, ax = plt.subplots(figsize=(7, 3.6), layout="constrained")
fbeta.curve(table["label"], table["score"]).plot(ax)

usual = fbeta.score(table["label"], table["score"] >= 0.5)
ax.plot(0.5, usual, "o", color="black")
ax.annotate(f"the usual cut: {usual:.2f}", (0.5, usual), (8, 6), textcoords="offset points")
figure.savefig("curve.png", dpi=110)
