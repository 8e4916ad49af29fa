"""Measures of a result: scores against ground truth, mislabelling and entropy."""
