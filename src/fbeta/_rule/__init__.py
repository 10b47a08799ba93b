"""`Rule`: a calibration, a predictor and limits, and the file that stores them."""
