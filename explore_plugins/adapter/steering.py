"""A bonus in an off-policy actor's objective, beside the task's value."""

from typing import Any

import numpy as np
import torch

from ..data.batch import Batch
from ..explorer import Explorer
from ..transitions import Transitions
from ..trees import map_arrays
from ..weights.auto import AutoWeight

LEAD = 4.0  # of the bonus's gradient over the task's, while that is only noise and costs


def should_steer(explorer: Explorer) -> bool:
    """A bonus that can ``foresee`` steers unless ``critic=False``, and another only with ``critic=True``.

    A weight other than the default is in the reward's units, so its bonus is added to the reward.
    """
    bonus = explorer.scorer.bonus
    is_wanted = explorer.settings.critic
    if is_wanted is None:
        is_wanted = hasattr(bonus, "foresee")
    is_possible = bonus.can_steer and isinstance(explorer.weighting.weight, AutoWeight)
    return is_wanted and is_possible and not (explorer.settings.state or explorer.frozen)


class Steering:
    """The actor maximises Q + β Q_bonus, where the explorer's action critic is Q_bonus.

    β is set for each batch, from the sizes of the two gradients in the action, so it has no units. The agent's critic
    never holds a bonus, and so has none to unlearn when β falls to 0.

    Observations and actions are in the env's own units.
    """

    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer

    @property
    def weight(self) -> Any:
        return self.explorer.weighting.at(self.explorer.steps)

    def learn(self, first: Transitions, last: Transitions, next_action: torch.Tensor, lengths: np.ndarray) -> None:
        """From the first and last steps of replayed stretches, each (n, 1), and the policy's actions after them."""
        scorer = self.explorer.scorer
        start = scorer.featurizer(first)
        end = self._staying(map_arrays(lambda rows: rows[:, 0], last.next_obs), next_action)
        deaths = self.weight.endings.deaths(last.reward, last.terminated)
        tensor = scorer.context.tensor
        self.explorer.action_critic().learn(
            start=(start.obs[:, 0], start.action[:, 0]),
            end=(end.obs[0], end.action[0]),
            scores=tensor(scorer.score(end)[0].astype(np.float32)),
            deaths=tensor(deaths[:, 0]),
            lengths=tensor(lengths),
        )

    def value(self, obs: Any, action: torch.Tensor) -> torch.Tensor:
        """What the bonus adds to the actor's objective, before β: (n,), with a gradient through the action."""
        bonus: Any = self.explorer.scorer.bonus
        critic = self.explorer.action_critic()
        features = self._staying(obs, action.detach()).obs[0]
        action = action.to(features.device)
        if not hasattr(bonus, "foresee"):
            return critic(features, action)
        # One action changes a value by little. The model knows that change better than the critic does.
        gain, successor = bonus.foresee(features, action)
        return gain / critic.score_sd + critic(successor, action.detach())

    def factor(self, task: torch.Tensor, bonus: torch.Tensor, least: torch.Tensor | float) -> torch.Tensor:
        """β, from each row's gradient of the two values in the action.

        At full strength, the bonus's gradient has a mean norm of at least ``least``.
        """
        weight = self.weight
        size = weight.fade_factor * task.norm(dim=1).mean()
        if weight.has_nothing_to_teach:
            size = LEAD * size
        size = size.clamp(min=min(weight.fade_factor, 1.0) * least)
        return size / bonus.norm(dim=1).mean().clamp(min=1e-12)

    def _staying(self, obs: Any, action: torch.Tensor) -> Batch:
        """Steps that stay where they are, which is all that such a bonus needs."""
        obs = map_arrays(lambda rows: rows[None], obs)
        never = np.zeros((1, len(action)), bool)
        steps = Transitions(obs, action[None], np.zeros(never.shape), obs, terminated=never, truncated=never)
        return self.explorer.scorer.featurizer(steps)
