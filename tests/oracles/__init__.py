"""Plain transcriptions of the methods, which share no code with the product."""

import numpy as np


def same_partition(one, other):
    """Whether two labellings group the items alike, whatever they call the groups."""
    pairs = np.unique(np.stack([np.ravel(one), np.ravel(other)]), axis=1).shape[1]
    return pairs == len(np.unique(one)) == len(np.unique(other))
