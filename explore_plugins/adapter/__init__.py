"""The kit for attaching an explorer to another RL library."""

from ..options import checked
from ..trees import copied
from .batched import BatchedBonus
from .explorers import check_keywords, explorer_for
from .final_obs import NextObservations

__all__ = ["BatchedBonus", "NextObservations", "check_keywords", "checked", "copied", "explorer_for"]
