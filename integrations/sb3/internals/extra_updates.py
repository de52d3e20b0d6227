"""More gradient steps for an off-policy algorithm, while its batches are partly imagined."""

from typing import Any

from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from .mixing import ImaginedRows, MixedBuffer


def own_updates(model: Any, env_steps: int) -> int:
    """The gradient steps that the algorithm takes by itself, after a rollout of so many steps of each env."""
    if model.num_timesteps <= model.learning_starts:
        return 0
    if model.gradient_steps < 0:
        return env_steps * model.n_envs
    return model.gradient_steps


def extra_updates(own: int, env_steps: int, imagined_share: float, most: int) -> int:
    """As many as leave each real transition replayed as often as before, so all that is added is imagined.

    They do not take the total beyond ``most`` times the algorithm's own, or ``most`` for each step of the envs.
    """
    factor = round(1 / max(1 - imagined_share, 1 / most))
    total = min(factor * own, most * env_steps)
    return max(total - own, 0)


def hasten_target_network(model: Any, env_steps: int) -> None:
    """Count steps that were not taken towards the next update of DQN's target network.

    Values spread one step back for each such update, so more gradient steps on the same target would teach nothing.
    The other algorithms update theirs by gradient steps, and do nothing here. No schedule moves.
    """
    for _ in range(env_steps):
        model._on_step()


class LongerTraining(MixedBuffer):
    """A ``MixedBuffer`` that also sets the gradient steps of the next ``train()``.

    The algorithm so takes them in its own loop, with whatever the other callbacks have set up for it.
    ``model.gradient_steps`` is the user's again by the first batch, so that it is right after Ctrl-C.
    """

    def __init__(self, model: Any, imagined: ImaginedRows, ratio: float, gradient_steps: int) -> None:
        super().__init__(model, imagined, ratio)
        vars(self)["_own_gradient_steps"] = model.gradient_steps
        model.gradient_steps = gradient_steps

    @classmethod
    def remove(cls, model: Any) -> None:
        if isinstance(model.replay_buffer, cls):
            model.replay_buffer.restore_gradient_steps()
        MixedBuffer.remove(model)

    def restore_gradient_steps(self) -> None:
        """Only once, since the user may set them anew."""
        if "_own_gradient_steps" in vars(self):
            self._model.gradient_steps = vars(self).pop("_own_gradient_steps")

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> ReplayBufferSamples:
        if self._model.policy.training:  # so train() has begun, and this is no callback's sample
            self.restore_gradient_steps()
        return super().sample(batch_size, env)

    def add(self, *args: Any, **keywords: Any) -> None:
        self.restore_gradient_steps()  # training was interrupted before its first batch
        super().add(*args, **keywords)
