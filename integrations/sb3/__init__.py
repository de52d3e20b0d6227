"""Exploration strategies for stock Stable-Baselines3 and SB3-Contrib algorithms."""

from .bonus_callback import BonusCallback
from .companions import BonusLogger, ExplorerCheckpointCallback, SaveBonusWithModel
from .go_explore_callback import GoExploreCallback, SelfImitationCallback
from .goal_callback import GoalCallback
from .model_env import ModelVecEnv
from .model_loop import learn_in_model
from .noise_callback import NoiseCallback
from .rollout_callback import RolloutCallback
from .thompson_buffer import ThompsonBuffer
from .thompson_factory import thompson
from .thompson_policy import ThompsonPolicy
from .vec_bonus import VecExplorationBonus

__all__ = [
    "BonusCallback",
    "BonusLogger",
    "ExplorerCheckpointCallback",
    "GoExploreCallback",
    "GoalCallback",
    "ModelVecEnv",
    "NoiseCallback",
    "RolloutCallback",
    "SaveBonusWithModel",
    "SelfImitationCallback",
    "ThompsonBuffer",
    "ThompsonPolicy",
    "VecExplorationBonus",
    "learn_in_model",
    "thompson",
]
