"""Write digits.csv: out-of-fold probabilities that a handwritten digit is an 8.

The images are the test part of "Optical Recognition of Handwritten Digits" (E. Alpaydin and
C. Kaynak, UCI Machine Learning Repository), as scikit-learn ships it.
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

images, digits = load_digits(return_X_y=True)
is_eight = (digits == 8).astype(int)
model = RandomForestClassifier(n_estimators=500, random_state=0)
folds = StratifiedKFold(5, shuffle=True, random_state=0)
proba = cross_val_predict(model, images, is_eight, cv=folds, method="predict_proba")[:, 1]

table = pl.DataFrame({"id": np.arange(len(digits)), "label": is_eight, "score": proba})
table.write_csv(Path(__file__).with_name("digits.csv"), float_precision=3)
