"""The agents that a bonus follows: a group of a multi-agent env, or an env's only one."""

from typing import Any

import torch
from tensordict import TensorDictBase, unravel_key
from torchrl.envs import EnvBase

TRAJECTORY = "collector", "traj_ids"
MASK = "collector", "mask"  # false for the padding of split trajectories
PRESENT = "bonus_present"  # false for an agent that has left an episode which goes on without it


class Agents:
    """Shows each agent of a group as an env of its own, along one more batch axis.

    Agents that share one reward count as one, since they can only be paid together.
    """

    def __init__(self, env: EnvBase, group: Any) -> None:
        groups = [_as_tuple(key)[:-1] for key in env.reward_keys if _as_tuple(key)[-1] == "reward"]
        if not groups:
            raise ValueError("BonusTransform needs a reward under the key 'reward', in the env or in a group of agents")
        if group is None and len(groups) == 1:
            (self.group,) = groups
        elif group is not None and _as_tuple(group) in groups:
            self.group = _as_tuple(group)
        else:
            names = [unravel_key(each) for each in groups if each]
            raise ValueError(
                f"group must name agents with rewards of their own, and this env has {names or 'none'}: "
                "each group takes its own BonusTransform"
            )
        self.count = self.part(env.full_reward_spec_unbatched).shape.numel()

    def key(self, name: Any) -> Any:
        """The env's key for one of the agents' own."""
        return unravel_key((*self.group, name))

    def own_key(self, key: Any) -> Any:
        """The agents' own key for one that may begin with their group."""
        key = _as_tuple(key)
        if key[: len(self.group)] == self.group:
            key = key[len(self.group) :]
        return unravel_key(key)

    def part(self, whole: Any) -> Any:
        """The group's part of a tensordict or a spec."""
        if not self.group:
            return whole
        return whole[self.group]

    def view(self, data: TensorDictBase) -> TensorDictBase:
        """A step, or either half of one, as single agents would have it. What the agents share is repeated."""
        if not self.group:
            return data
        own = data[self.group].copy()
        if "mask" in own and "done" in own:
            own[PRESENT] = ~own["done"].reshape(own.shape)
        for key in ("terminated", TRAJECTORY, MASK):
            if (value := self.flag(data, key)) is not None:
                own[key] = value
        if "done" in data:  # which ends the episode of each
            own["done"] = self._repeated(data, "done") | own.get("done", False)
        if "next" in data:
            own["next"] = self.view(data["next"])
        return own

    def flag(self, data: TensorDictBase, key: Any) -> torch.Tensor | None:
        """The agents' own value, or else the env's for each of them."""
        if (own := data.get(self.key(key), None)) is not None or data.get(key, None) is None:
            return own
        return self._repeated(data, key)

    def _repeated(self, data: TensorDictBase, key: Any) -> torch.Tensor:
        value = data[key]
        return value.unsqueeze(data.ndim).expand(*data.shape, self.count, *value.shape[data.ndim :])


def _as_tuple(key: Any) -> tuple[str, ...]:
    key = unravel_key(key)
    return (key,) if isinstance(key, str) else key
