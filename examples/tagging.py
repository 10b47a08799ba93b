"""Tagging: a threshold for each label, against cutting them all at 0.5.

A small forest tags images of handwritten digits from their top halves alone.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict, train_test_split

import fbeta

images, digits = load_digits(return_X_y=True)
tags = {
    "odd": [1, 3, 5, 7, 9],
    "prime": [2, 3, 5, 7],
    "loop": [0, 6, 8, 9],
    "five": [5],
    "eight": [8],
}
Y = np.column_stack([np.isin(digits, members) for members in tags.values()])
X, new_X, Y, new_Y = train_test_split(images[:, :32], Y, test_size=0.5, random_state=0)

model = RandomForestClassifier(50, min_samples_leaf=5, random_state=0)
held_out = np.column_stack(
    [p[:, 1] for p in cross_val_predict(model, X, Y, method="predict_proba")]
)
proba = np.column_stack([p[:, 1] for p in model.fit(X, Y).predict_proba(new_X)])

rule = fbeta.tune(Y, held_out, average="macro")
before = fbeta.set_scores(new_Y, proba >= 0.5, average="macro")
after = fbeta.set_scores(new_Y, rule.predict(proba), average="macro")
for tag, threshold, old, new in zip(tags, rule.threshold, before, after, strict=True):
    print(f"{tag:6} threshold {threshold:<7} F1 {old:.3f} -> {new:.3f}")
print(f"macro-F1 on new rows: {before.mean():.3f} at 0.5, {after.mean():.3f} tuned")
