"""The figures of a prediction, counted item by item."""

import numpy as np

VOID = 255


def pooled_figures(truth, predicted, keywords, class_count):
    """Precision, recall and rate: of each class, of each label, or of all the items together."""
    by_row = np.asarray(keywords.get("sample_weight", np.ones(len(truth))), float)
    weights = by_row.reshape(-1, *[1] * (truth.ndim - 1)) * (truth != VOID)
    if class_count:
        names = keywords.get("classes", range(class_count))
        sides = [(truth == name, predicted == name, weights) for name in names]
    else:
        positive = keywords.get("pos_label", 1)
        sides = [(truth == positive, predicted == positive, weights)]
        if keywords.get("average") in ("macro", "weighted"):
            sides = list(zip(*(each.T for each in sides[0]), strict=True))
    return np.array([figures(*side) for side in sides]).T


def figures(is_true, is_selected, weights):
    hits, selected = weights[is_true & is_selected].sum(), weights[is_selected].sum()
    return share(hits, selected), share(hits, weights[is_true].sum()), selected / weights.sum()


def share(part, whole):
    return part / whole if whole else 0.0
