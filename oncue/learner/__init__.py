"""Import, windows, training, calibration and evaluation."""
