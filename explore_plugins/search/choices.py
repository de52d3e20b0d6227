"""How trials choose the model, the planner and the controller that the user left to them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch

from ..models.base import transitions_in
from ..plugins.recipe import Recipe
from ..transitions import Transitions
from ..world_model import WorldModel
from .trials import Trial, steps_of

GENERAL_MODEL = "gp"
_MODELS: list[tuple[str, dict[str, Any]]] = [
    (GENERAL_MODEL, {}),
    ("mechanical", {}),
    ("mechanical", {"midpoint": False, "size_sd": 1.0}),  # for steps too long to find their middle
]
_HELD_OUT = 0.25  # the latest share of the data
_PROBE_ROWS = 400
_PROBE_EFFORT = 0.5  # of a whole fit
_LONG = 50  # steps, beyond which gradients through a trajectory are dear, and mostly noise if it is chaotic
_PATIENCE = 3  # horizons of experience without a better return


class Method(NamedTuple):
    """A planner, with the controller that it trains best."""

    rollout: str
    controller: str

    def recipes(self) -> dict[str, Recipe]:
        return {"rollout": Recipe.of("planner", self.rollout), "controller": Recipe.of("controller", self.controller)}


GENERAL = Method("particles", "rbf")
BALANCING = Method("evolution", "linear")
REACHING = Method("guided", "mlp")


def suitable_methods(history: Sequence[Trial], horizon: int, starts_are_close: bool) -> list[Method]:
    """The likeliest to work comes first."""
    methods = [GENERAL]
    if starts_are_close and horizon > _LONG:
        methods.insert(0, REACHING)
    elif starts_are_close:
        methods.append(REACHING)
    if history[0].terminated:  # random actions end it, so it is unstable, and feedback comes before all else
        methods.insert(0, BALANCING)
    return methods


def challenger(history: Sequence[Trial], horizon: int, others: list[Method]) -> Method | None:
    """Other methods take turns to try while the returns stall, each after twice the wait of the last.

    Returns that have risen, and then repeat their best exactly, are at the task's ceiling.
    """
    best = int(np.argmax([trial.reward for trial in history]))
    if history[0].reward < history[best].reward == history[-1].reward:
        return None
    waited = steps_of(history[best + 1 :])
    turn = _doublings(waited, _PATIENCE * horizon)
    if not others or not waited or turn == _doublings(waited - history[-1].steps, _PATIENCE * horizon):
        return None
    return others[(turn - 1) % len(others)]


def has_doubled(history: Sequence[Trial]) -> bool:
    """Whether the last trial took the experience past a power of two."""
    steps = steps_of(history)
    return _doublings(steps, 1) > _doublings(steps - history[-1].steps, 1)


def training_data(model: WorldModel) -> Transitions:
    """The dynamics model's transitions, oldest first, with no rewards or endings."""
    dynamics = model.dynamics
    rows = dynamics.pool.rows[dynamics.pool.latest_slots(len(dynamics.pool.rows))]
    obs, action, next_obs = (part.numpy(force=True) for part in transitions_in(rows, dynamics))
    obs_shape = (len(rows), 1, *model.observation_space.shape)
    action = action.reshape(len(rows), 1, *(model.action_space.shape or ()))
    nothing = np.zeros((len(rows), 1), bool)
    return Transitions(obs.reshape(obs_shape), action, 1.0 * nothing, next_obs.reshape(obs_shape), nothing, nothing)


def likeliest_model(data: Transitions, angles: tuple[int, ...], new_model: Callable[[Recipe], WorldModel]) -> Recipe:
    """The one that, fitted to the earlier transitions, makes the median of the latest likeliest.

    A plan goes where the model has no data, so a later trial is a fairer test than a random share of all.
    """
    data = data[-_PROBE_ROWS:]
    held = int(_HELD_OUT * len(data.obs))
    recipes = [Recipe.of("model", name, options, angles=angles) for name, options in _MODELS]
    if not held:
        return recipes[0]
    scores = np.full(len(recipes), -np.inf)
    for index, recipe in enumerate(recipes):
        # A model is out if it refuses a task as too large, or if its fit diverges.
        with suppress(ValueError, FloatingPointError, torch.linalg.LinAlgError):
            model = new_model(recipe)
            model.fit(data[:-held], round(_PROBE_EFFORT * model.dynamics.fit_steps))
            scores[index] = np.median(model.log_likelihood(data[-held:]))
    return recipes[np.nanargmax(scores)]


def _doublings(steps: int, first: int) -> int:
    """How many of first, 2 × first, 4 × first and so on the steps have reached."""
    return (steps // first).bit_length()
