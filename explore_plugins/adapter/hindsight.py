"""A wrapper's reward, for steps that hindsight replay gives new goals."""

from typing import Any

import numpy as np


def relabelled_rewards(rewards: Any, infos: Any, extrinsic_weight: float) -> Any:
    """The env's recomputed rewards, plus the bonuses that the steps earned. A lone step keeps the env's."""
    if not isinstance(infos, list | np.ndarray):
        return rewards
    if not all("intrinsic_reward" in info for info in infos):
        raise ValueError(
            "hindsight replay recomputes rewards, which would drop a wrapper's bonus: use BonusCallback, "
            "or pass replay_buffer_kwargs={'copy_info_dict': True}"
        )
    return extrinsic_weight * rewards + np.array([info["intrinsic_reward"] for info in infos])
