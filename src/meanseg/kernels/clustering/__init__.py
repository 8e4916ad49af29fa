"""The loops of `meanseg.clustering`."""
