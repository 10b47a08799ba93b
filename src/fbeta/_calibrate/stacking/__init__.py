"""Stacked calibration: a label's probability also draws on the other scores in its row."""
