"""Colour classes: histograms of pixels, the methods that cluster them, and the fitted model."""
