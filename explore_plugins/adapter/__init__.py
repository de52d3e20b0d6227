"""The kit for attaching an explorer to another RL library."""

from ..data.trees import copied
from .explorers import check_keywords, explorer_for
from .final_obs import NextObservations

__all__ = ["NextObservations", "check_keywords", "copied", "explorer_for"]
