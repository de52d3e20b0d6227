"""No normalising."""

import numpy as np

from explore_plugins import Normalizer


class Identity(Normalizer):
    """The raw score."""

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        return scores
