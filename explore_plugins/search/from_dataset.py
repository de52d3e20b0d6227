"""What policy search takes from a dataset: its transitions, and the options that the user left open."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..data.batch import Batch
from ..data.minari_datasets import is_minari, open_dataset, transitions_of
from ..data.replay_buffers import all_transitions, require_endings
from ..data.spaces import flat_bounds, require_same_spaces
from ..models.held_out import missed_share
from ..plugins.recipe import Recipe
from ..plugins.signatures import options_of
from ..transitions import Transitions
from ..world_model import WorldModel
from .planners.particles import SUPPORT_SAMPLE

OpenOptions = Mapping[str, Mapping[str, Any]]  # a kind -> the options that are left to the data, with their defaults
_CHOSEN = {
    "model": ("absolute", "censored", "min_sd", "fit_steps"),
    "rollout": ("support_weight", "n_particles", "updates"),
}
_LEAST_ROWS = 100  # below which held-out transitions are too few to choose by
_MOST_HELD_OUT = 1_000
_SPACING_ROWS = 2_500
_STAGES = (1 / 8, 1 / 8, 1 / 4, 1 / 2, 1, 2)  # of the model's default fit_steps; each doubles the training so far
_NOISY = 0.1  # the share of the next observation's variance that cannot be predicted


def dataset_of(source: Any, model: WorldModel) -> Transitions:
    """``source`` is ``Transitions``, a Minari dataset, an SB3 replay buffer, or an algorithm that has one."""
    if is_minari(source):
        return transitions_of(open_dataset(source), model.observation_space, model.action_space)
    if isinstance(source, Transitions):
        return source
    buffer = getattr(source, "replay_buffer", source)
    if not hasattr(buffer, "optimize_memory_usage"):
        raise TypeError(
            "a dataset is explore_plugins.Transitions, an SB3 replay buffer, or a Minari dataset or its id, "
            f"not a {type(source).__name__}"
        )
    require_same_spaces("replay buffer", buffer, model.observation_space, model.action_space)
    if np.abs(buffer.actions).max() > 1 + 1e-5:
        raise ValueError("SB3 stores actions scaled to [−1, 1], and this buffer's are not: pass Transitions")
    transitions = all_transitions(buffer)
    require_endings(transitions)
    return transitions


def first_observations(batch: Batch) -> torch.Tensor:
    """Those with which its episodes begin, as flat rows."""
    follows_a_gap = (batch.terminated | batch.truncated | ~batch.valid).roll(1, 0)
    first = follows_a_gap | batch.episode_start
    first[0] = True
    return batch.obs[first & batch.valid]


def open_options(recipes: Mapping[str, Recipe], **given: Collection[str]) -> OpenOptions:
    """``given`` has the options that the user gave, for each kind that is asked about."""
    left_open = {}
    for kind, names in given.items():
        defaults = recipes[kind].options
        left_open[kind] = {name: defaults[name] for name in defaults if name in _CHOSEN[kind] and name not in names}
    return left_open


def tuned_recipes(
    recipes: Mapping[str, Recipe], left_open: OpenOptions, dataset: Batch, new_model: Callable[[Recipe], WorldModel]
) -> dict[str, Recipe]:
    """``dataset`` holds valid transitions, shaped (n, 1)."""
    tuned = dict(recipes)

    def choose(kind: str, **choices: Any) -> None:
        taken = {name: value for name, value in choices.items() if name in left_open[kind]}
        tuned[kind] = with_options(tuned[kind], taken)

    for kind, defaults in left_open.items():
        choose(kind, **defaults)
    if len(dataset.obs) < _LEAST_ROWS or not any(left_open.values()):
        return tuned
    probe = new_model(tuned["model"])
    training, held_out = _split(dataset, probe.context.generator)
    default = options_of(probe.recipe.cls).get("fit_steps")
    fit_steps = default.default if default else probe.dynamics.fit_steps
    stages = [max(1, round(share * fit_steps)) for share in _STAGES]

    choose("model", absolute=_jumps(dataset, probe), censored=_sticks_to_bounds(dataset, probe))
    noise = _unpredictable_share(new_model(tuned["model"]), training, held_out, stages[0])
    # Without a floor, the likelihood is spent on narrowing what is already sharp, and the rest is fitted badly.
    choose("model", min_sd=max(tuned["model"].options.get("min_sd", 0), 0.2 * noise**0.5))
    if "fit_steps" in left_open["model"]:
        choose("model", fit_steps=_best_length(new_model(tuned["model"]), training, held_out, stages))

    choose("rollout", support_weight=_support_weight(dataset, probe.context.generator))
    if noise > _NOISY:
        choose("rollout", n_particles=250, updates=250)
    return tuned


def with_options(recipe: Recipe, options: Mapping[str, Any]) -> Recipe:
    return replace(recipe, options={**recipe.options, **options})


def _split(dataset: Batch, generator: torch.Generator) -> tuple[Transitions, Transitions]:
    order = torch.randperm(len(dataset.obs), generator=generator).numpy()
    held = min(len(order) // 5, _MOST_HELD_OUT)
    return dataset.raw[order[held:]], dataset.raw[order[:held]]


def _jumps(dataset: Batch, model: WorldModel) -> bool:
    """Whether an observation's change varies about as much as the observation, and so is no easier to predict."""
    change = model.dynamics.circles.shortest(dataset.next_obs - dataset.obs)
    ratios = change.var((0, 1)) / dataset.next_obs.var((0, 1))
    return not model.recipe.options.get("angles") and float(ratios.nanmedian()) > 0.3


def _sticks_to_bounds(dataset: Batch, model: WorldModel) -> bool:
    """Whether some feature lies on a bound in over 1% of the steps, but not nearly always, as a flag does."""
    low, high = flat_bounds(model.observation_space).to(dataset.obs)
    next_obs = dataset.next_obs[:, 0]
    shares = ((next_obs <= low) | (next_obs >= high)).float().mean(0)
    return bool(((shares > 0.01) & (shares < 0.9)).any())


def _unpredictable_share(model: WorldModel, training: Transitions, held_out: Transitions, steps: int) -> float:
    """Of the features' variances, by a short fit. A constant feature says nothing about the noise of the others."""
    model.fit(training, steps)
    batch = model.featurizer(held_out)
    with torch.no_grad():
        x, y = model.dynamics.examples(batch)
        errors = (model.dynamics.moments(x)[0] - y).square().mean(0)
    return missed_share(errors, model.dynamics)


def _best_length(model: WorldModel, training: Transitions, held_out: Transitions, stages: list[int]) -> int:
    """The training steps at which held-out transitions are likeliest. Two stages without a gain end the trial."""
    scores: list[float] = []
    for steps in stages:
        model.update(training, steps, keep=True)
        training = training[:0]  # which the model now holds
        scores.append(float(model.log_likelihood(held_out).mean()))
        if len(scores) - np.argmax(scores) > 2:
            break
    return sum(stages[: np.argmax(scores) + 1])


def _support_weight(dataset: Batch, generator: torch.Generator) -> float:
    """Such that the dataset's own states would be charged 3% of the cost's spread, on average.

    With many features all states lie far apart, and that weight would leave plans free to go where none has been. So
    straying by a standard deviation in every feature costs at least half the cost's spread.
    """
    states = dataset.obs[torch.randperm(len(dataset.obs), generator=generator)[:_SPACING_ROWS], 0]
    states = ((states - states.mean(0)) / states.std(0)).nan_to_num(0, 0, 0)
    gaps = torch.cdist(states, states[:SUPPORT_SAMPLE]).fill_diagonal_(torch.inf).amin(1)
    by_the_gaps = 0.03 / (float(gaps.square().mean()) + 1e-12)
    varying_features = max(1, int(states.any(0).sum()))
    return min(4.0, max(by_the_gaps, 0.5 / varying_features))
