"""Choosing the goals that a policy is shown while it collects, and some of its actions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

Policy = Callable[[Any], np.ndarray]  # from observations to actions


class SteeredPolicy:
    """Stands at ``model.policy`` while the algorithm collects. In all but its training actions, it is the policy.

    So the replay buffer, the other callbacks and an evaluation see only the task's goals.
    """

    def __init__(self, model: OffPolicyAlgorithm, steer: Callable[[Policy], np.ndarray]) -> None:
        self.remove(model)
        vars(self).update(_real=model.policy, _steer=steer, _expected=model._last_obs)
        model.policy = self  # type: ignore[assignment]

    @classmethod
    def remove(cls, model: OffPolicyAlgorithm) -> None:
        policy: Any = model.policy
        if type(policy) is cls:
            model.policy = policy._real

    def expect(self, observation: Any) -> None:
        """Call it after each step. One that Ctrl-C has left behind hears of none, and so steers no later run."""
        vars(self)["_expected"] = observation

    def predict(self, observation: Any, *args: Any, **keywords: Any) -> tuple[np.ndarray, Any]:
        if observation is not self._expected:
            return self._real.predict(observation, *args, **keywords)
        return self._steer(lambda shown: self._real.predict(shown, *args, **keywords)[0]), None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._real.__class__

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._real(*args, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._real, name, value)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ([self._real], 0)
