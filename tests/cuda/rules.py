"""Rules with chosen parameters, made by editing the files of tuned ones."""

import numpy as np

import fbeta


def edited(rule, **fields):
    return fbeta.load(rule.to_dict() | fields)


def set_rule(ndim, item_axes, class_axis=None, **fields):
    """For three classes on `class_axis`, or else for booleans."""
    plain = {"decides": True, "zero_division": 0, "uncounted": [], "gate": None, "scaling": None}
    steps = {"sets": {"ndim": ndim, "item_axes": item_axes}, "set_rule": plain | fields}
    if class_axis is None:
        return edited(fbeta.tune([False, True], [0.2, 0.6]), threshold=None, **steps)
    rule = fbeta.tune([0, 1, 2], np.eye(3), average="macro")
    return edited(rule, scale=None, offset=None, class_axis=class_axis, **steps)
