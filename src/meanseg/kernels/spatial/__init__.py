"""The loops of `meanseg.spatial`."""
