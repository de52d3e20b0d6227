"""Choosing the goals that a policy is shown while it collects, and some of its actions."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from explore_plugins.adapter.stand_in import StandIn

Policy = Callable[[Any], np.ndarray]  # from observations to actions


class SteeredPolicy(StandIn):
    """Stands at ``model.policy`` while the algorithm collects. In all but its training actions, it is the policy.

    So the replay buffer, the other callbacks and an evaluation see only the task's goals.
    """

    def __init__(self, model: OffPolicyAlgorithm, steer: Callable[[Policy], np.ndarray]) -> None:
        self.remove(model)
        super().__init__(model.policy, _steer=steer, _expected=model._last_obs)
        model.policy = self  # type: ignore[assignment]

    @classmethod
    def remove(cls, model: OffPolicyAlgorithm) -> None:
        policy: Any = model.policy
        if type(policy) is cls:
            model.policy = policy.wrapped

    def expect(self, observation: Any) -> None:
        """Call it after each step. One that Ctrl-C has left behind hears of none, and so steers no later run."""
        self._expected = observation

    def predict(self, observation: Any, *args: Any, **keywords: Any) -> tuple[np.ndarray, Any]:
        if observation is not self._expected:
            return self.wrapped.predict(observation, *args, **keywords)
        return self._steer(lambda shown: self.wrapped.predict(shown, *args, **keywords)[0]), None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.wrapped(*args, **keywords)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ([self.wrapped], 0)
