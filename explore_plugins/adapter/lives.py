"""Whether a termination ends the game, or only one of its lives. Every adapter reads that here."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..storage.attributes import SavedAttributes

_KEYS = "lives", "episode_frame_number"  # of ale-py's info


class Lives(SavedAttributes):
    """Follows the games of some envs. For the bonus, an episode is a whole game.

    A termination that takes a life and leaves others is no ending, if the game goes on. Some envs start a new game
    even so, which shows only at the next step. So a lost life is expected to go as the one before it did.
    """

    def __init__(self) -> None:
        self.lives: np.ndarray = np.zeros(0, np.int64)
        self.frames: np.ndarray = np.zeros(0, np.int64)
        self.just_lost = np.zeros(0, bool)
        self.games_go_on = True
        self.went_on = np.zeros(0, bool)  # where the latest step was a termination, and taken for no ending

    def step(self, info: Mapping[str, Any], terminated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which terminations only lose a life; and which envs have begun a new game, though no ending was told.

        :param info: that of all envs, with an entry for each under a key
        """
        if not is_game(info):
            return np.zeros_like(terminated), np.zeros_like(terminated)
        lives, frames = (np.array(info[key], np.int64).reshape(terminated.shape) for key in _KEYS)
        if self.lives.shape != lives.shape:
            self.lives = self.frames = np.zeros_like(lives)
            self.just_lost = self.went_on = np.zeros_like(terminated)
        is_new_game = frames <= self.frames
        if self.just_lost.any():
            self.games_go_on = not is_new_game[self.just_lost].all()
        restarted = self.went_on & is_new_game
        self.just_lost = terminated & (lives > 0) & (lives < self.lives)
        self.went_on = self.just_lost & self.games_go_on
        self.lives = lives
        self.frames = frames
        return self.went_on, restarted


def is_game(info: Mapping[str, Any]) -> bool:
    return _KEYS[0] in info and _KEYS[1] in info


def game_info(infos: Sequence[Mapping[str, Any]]) -> dict[str, list[int]]:
    """What ``Lives`` reads, from each env's own info."""
    if not all(map(is_game, infos)):
        return {}
    return {key: [info[key] for info in infos] for key in _KEYS}
