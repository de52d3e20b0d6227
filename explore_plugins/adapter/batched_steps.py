"""A batched torch env's steps, gathered into ``Transitions`` on their device."""

from collections import deque
from typing import Any

import torch
from gymnasium.vector import AutoresetMode

from ..torch_modes import in_default_modes
from ..transitions import Transitions
from ..trees import arrays_in, copied, join_arrays, where


class BatchedSteps:
    """Keeps copies of the latest steps, since envs reuse their tensors. Nothing here waits for the host."""

    def __init__(self, capacity: int, autoreset_mode: AutoresetMode) -> None:
        self._mode = autoreset_mode
        self._steps: deque[Transitions] = deque(maxlen=capacity)
        self._begun: tuple[Any, Any] | None = None  # the observations and actions of the step under way
        self._latest: tuple[Any, torch.Tensor] | None = None  # the next observations and dones of the last step taken
        self._unbroken: torch.Tensor | None = None

    def __len__(self) -> int:
        return len(self._steps)

    @property
    def shape(self) -> tuple[int, int]:
        """(steps, envs), once there is a step."""
        return len(self._steps), len(self._steps[0].reward)

    def begin(self, obs: Any, action: Any) -> None:
        _require_tensors(obs=obs, action=action)
        self._begun = copied((obs, action))

    def end(self, obs: Any, reward: torch.Tensor, terminated: Any, truncated: Any, final_obs: Any) -> None:
        if self._begun is None:
            raise RuntimeError("call before_step, with the observations and actions, before each after_step")
        _require_tensors(obs=obs, reward=reward, terminated=terminated, truncated=truncated)
        before, action = self._begun
        self._begun = None
        terminated = terminated.flatten().to(torch.bool, copy=True)
        truncated = truncated.flatten().to(torch.bool, copy=True)
        done = terminated | truncated
        if final_obs is None:
            next_obs = copied(obs)
        else:
            next_obs = where(done, final_obs, obs)
        if final_obs is None and self._mode is AutoresetMode.SAME_STEP:
            lacking = done
        else:
            lacking = torch.zeros_like(done)
        reward = copied(reward.flatten())
        self._steps.append(Transitions(before, action, reward, next_obs, terminated, truncated, lacks_next_obs=lacking))

    def vouch_for(self, unbroken: torch.Tensor) -> None:
        """These envs go on from the last step taken, even if their observations have been drawn again with noise."""
        self._unbroken = unbroken

    def forget(self) -> None:
        """The next step starts an episode in every env."""
        self._steps.clear()
        self._latest = self._unbroken = None

    @in_default_modes  # so that the result can be trained on, though the steps were made under inference_mode
    def take(self) -> Transitions:
        """The steps since the last call, (steps, envs)."""
        if not self._steps:
            raise RuntimeError("no step has been recorded since the last bonuses: call before_step and after_step")
        steps = Transitions(**join_arrays(torch.stack, [vars(step) for step in self._steps]))
        done = steps.terminated | steps.truncated
        follows_done = torch.zeros_like(done)
        follows_done[1:] = done[:-1]
        jumps = torch.ones_like(done)  # where a step does not start from what the one before it led to
        if len(done) > 1:
            jumps[1:] = _differ(steps[:-1].next_obs, steps[1:].obs, lead=2)
        if self._latest is not None:
            led_to, follows_done[0] = self._latest
            jumps[0] = _differ(led_to, self._steps[0].obs, lead=1)
        if self._latest is not None and self._unbroken is not None:
            jumps[0] &= ~self._unbroken

        steps.episode_start = jumps & ~follows_done
        if self._mode is AutoresetMode.NEXT_STEP:  # which spends the step after an ending on the reset
            steps.valid = jumps | ~follows_done
        self._latest = self._steps[-1].next_obs, done[-1]
        self._unbroken = None
        self._steps.clear()
        return steps


def _require_tensors(**trees: Any) -> None:
    for name, tree in trees.items():
        for array in arrays_in(tree):
            if not isinstance(array, torch.Tensor):
                raise TypeError(
                    f"{name} must hold tensors, not {type(array).__name__}: convert it with torch.as_tensor, "
                    "or wrap a Gymnasium vector env in VectorExplorationBonus"
                )


def _differ(obs: Any, other: Any, lead: int) -> torch.Tensor:
    """For each entry along that many leading axes."""

    def differs(pair: Any) -> torch.Tensor:
        unequal = pair[0] != pair[1]
        return unequal.reshape(*unequal.shape[:lead], -1).any(-1)

    return torch.stack(arrays_in(join_arrays(differs, [obs, other]))).any(0)
