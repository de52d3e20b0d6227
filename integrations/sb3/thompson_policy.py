"""The policy behind ``thompson()``. Saved models name this module and its class: do not move them."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import get_device
from torch import nn

from explore_plugins.options import Widths, checked
from explore_plugins.plugins.recipe import Recipe
from explore_plugins.plugins.seeding import private_randomness
from explore_plugins.posteriors.base import Posterior, QContext
from explore_plugins.posteriors.common import only_legal
from explore_plugins.posteriors.episodes import BoldDraws, EpisodeDraws, disagreement, longest_draw, vote
from explore_plugins.posteriors.progress import Progress
from explore_plugins.posteriors.units import RewardUnits
from explore_plugins.storage.files import check_header, header
from explore_plugins.storage.recipes import with_former_defaults

from .internals.policy_file import read_policy_file
from .internals.thompson_training import Training, checked_masks
from .thompson_networks import ConvTrunk, OnlineNetwork, TargetNetwork, as_indices

FORMAT_VERSION = 3
MIN_CONV_SIDE = 36  # pixels that the Atari network needs
_DEFAULT_ARCH: dict[type, list[int]] = {ConvTrunk: [512], NatureCNN: []}
_STOCK_EXTRACTORS = (FlattenExtractor, CombinedExtractor, NatureCNN, ConvTrunk)  # which drop no feature
_LOG_EVERY = 32  # steps between two measurements of the disagreement
_HOPE = 10  # how many times the known returns a reward may be worth that is yet to be found


class ThompsonPolicy(BasePolicy):
    """Acts on one sampled Q-function at a time; with ``deterministic=True``, on the members' vote.

    :param observation_space: given by DQN
    :param action_space: likewise
    :param lr_schedule: likewise
    :param posterior: a posterior's name or class
    :param posterior_options: its options
    :param action_masks: obey the env's ``action_masks()``
    :param scale_rewards: learn in a unit that is measured from the rewards
    :param tune_dqn: replace the learning rate, batch size and rates of updates that were left to DQN
    :param net_arch: the hidden layers' widths; by default [64, 64], or [512] after convolutions
    :param activation_fn: their activation
    :param features_extractor_class: by default one that suits the observations
    :param features_extractor_kwargs: its keywords
    :param normalize_images: divide pixels by 255
    :param optimizer_class: a torch optimizer
    :param optimizer_kwargs: its keywords, but for the learning rate
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *,
        posterior: str | type[Posterior] = "hypermodel",
        posterior_options: dict[str, Any] | None = None,
        action_masks: bool = False,
        scale_rewards: bool = True,
        tune_dqn: bool = True,
        net_arch: list[int] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        training = Training(checked("action_masks", bool, action_masks))
        if training.owner.is_being_loaded:
            stored = _completed({"posterior": posterior} | training.algorithm.policy_kwargs)
            posterior_options = stored["posterior_options"]
            scale_rewards = stored["scale_rewards"]
            tune_dqn = False
        if not isinstance(action_space, spaces.Discrete) or action_space.start != 0:
            raise ValueError(f"thompson() needs Discrete actions that start at 0, not {action_space}")
        extractor_keywords = dict(features_extractor_kwargs or {})
        extractor = features_extractor_class or _extractor(observation_space, normalize_images, extractor_keywords)
        super().__init__(
            observation_space,
            action_space,
            extractor,
            extractor_keywords,
            normalize_images=normalize_images,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )
        if net_arch is None:
            net_arch = _DEFAULT_ARCH.get(extractor, [64, 64])
        self.net_arch = checked("net_arch", Widths, net_arch)
        self.activation_fn = activation_fn
        self.action_masks = training.action_masks
        self.scale_rewards = checked("scale_rewards", bool, scale_rewards)
        self._recipe = Recipe.of("posterior", posterior, posterior_options)
        self._training = training
        self._build(lr_schedule)
        has_convolutions = any(isinstance(module, NatureCNN) for module in self.modules())
        if checked("tune_dqn", bool, tune_dqn) and training.algorithm and not has_convolutions:
            training.tune_dqn()

    def _build(self, lr_schedule: Schedule) -> None:
        algorithm = self._training.algorithm
        make_trunk = partial(self.features_extractor_class, self.observation_space, **self.features_extractor_kwargs)
        seed = getattr(algorithm, "seed", None)
        if seed is None:
            seed = int(torch.randint(2**31, ()))
        with private_randomness(seed) as generator:
            context = QContext(
                self.observation_space,
                self.action_space,
                obs_dim=make_trunk().features_dim,
                action_dim=int(self.action_space.n),  # type: ignore[attr-defined]
                device=torch.device("cpu"),
                generator=generator,
                make_trunk=make_trunk,
                hidden=self.net_arch,
                activation=self.activation_fn,
            )
            posterior: Posterior = self._recipe.build(context)
        # Evaluation has draws of its own, so that it cannot disturb an episode of training.
        seeds = context.randint(2**31, 3).tolist()
        self._training_draws = EpisodeDraws(seeds[0])
        self._other_draws = EpisodeDraws(seeds[1])
        hope = _HOPE
        if posterior.n_unrewarded:  # whose bold draws look for a larger reward, so its rewards need not shrink
            self.progress = Progress()
            self._training_draws = BoldDraws(seeds[0], self.progress)
            hope = 1
        units = RewardUnits(hope) if self.scale_rewards else None
        self._training.units = units
        may_drop_features = self.features_extractor_class not in _STOCK_EXTRACTORS
        if algorithm:
            # Named in a config file, the policy may lack defaults that its saved form must keep.
            algorithm.policy_kwargs = algorithm.policy_kwargs | self._own_keywords()
            self._training.prepare(posterior, seeds[2], lets_nan_pass=may_drop_features)

        self.q_net = OnlineNetwork(posterior, self._preprocessing(posterior), units)
        self.q_net.checks_values = may_drop_features
        self.q_net_target = TargetNetwork(copy.deepcopy(posterior), self.q_net).eval()
        trainable = [parameter for parameter in posterior.parameters() if parameter.requires_grad]
        defaults: dict[str, Any] = {"lr": lr_schedule(1)}
        if self.optimizer_class is torch.optim.Adam and "foreach" not in self.optimizer_kwargs:
            defaults["fused"] = True
        self.optimizer = self.optimizer_class(trainable, **defaults | self.optimizer_kwargs)

    def _preprocessing(self, posterior: Posterior) -> Callable[[Any], Any]:
        space = self.observation_space
        is_one_hot = isinstance(space, spaces.Discrete) and self.features_extractor_class is FlattenExtractor
        if is_one_hot and posterior.reads_indices:
            return as_indices
        return partial(preprocess_obs, observation_space=space, normalize_images=self.normalize_images)

    def q_values(self, observation: Any) -> np.ndarray:
        """Every member's Q-values, in the task's units.

        Where all episodes terminate at one step, the rewards' usual level counts as it does at an episode's start.

        :param observation: one, which gives (members, actions), or n, which give (members, n, actions)
        """
        self.set_training_mode(False)
        obs, vectorized = self.obs_to_tensor(observation)
        with torch.no_grad():
            values = self.q_net.members(obs).numpy(force=True)
        return values if vectorized else values[:, 0]

    def disagreement(self, observation: Any) -> np.ndarray:
        """The standard deviation of the members' Q-values, averaged over actions.

        :param observation: one or many, each of which gets a value
        """
        return disagreement(torch.from_numpy(self.q_values(observation))).numpy()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Any]:
        """The actions and the unchanged state, as in SB3.

        :param observation: one or many
        :param state: ignored
        :param episode_start: which envs need a new sampled Q-function. Training works that out itself
        :param deterministic: take the members' vote
        :param action_masks: True for each observation's legal actions
        """
        draws = self._other_draws
        training = self._training
        if not deterministic and training.owner.is_collecting(observation):
            draws = self._training_draws
            starting = training.before_action(self.q_net.posterior)
            if isinstance(draws, BoldDraws):
                self._pay(draws)
            self._log(starting)
            if self.action_masks:
                action_masks = training.legal_actions(starting)
            episode_start = starting | draws.have_served(longest_draw(training.algorithm.gamma))
        self.set_training_mode(False)
        obs, vectorized = self.obs_to_tensor(observation)
        with torch.no_grad():
            actions = self._actions(obs, deterministic, draws, episode_start, action_masks).numpy(force=True)
        if not vectorized:
            actions = actions.squeeze(0)
        return actions, state

    def seed_evaluation(self, seed: int) -> None:
        """Restart the draws that ``predict`` makes outside training."""
        self._other_draws = EpisodeDraws(seed)

    def forward(self, obs: Any, deterministic: bool = True) -> torch.Tensor:
        return self._predict(obs, deterministic)

    def _predict(self, observation: Any, deterministic: bool = True) -> torch.Tensor:
        return self._actions(observation, deterministic, self._other_draws, starting=None, masks=None)

    def _actions(self, obs: Any, deterministic: bool, draws: EpisodeDraws, starting: Any, masks: Any) -> torch.Tensor:
        posterior = self.q_net.posterior
        rows = next(iter(obs.values())) if isinstance(obs, dict) else obs
        legal = None
        if masks is not None:
            legal = torch.tensor(checked_masks(masks, len(rows), posterior.context.action_dim), device=rows.device)
        elif self.action_masks:
            raise ValueError(
                "this agent was trained with action masks, which DQN.predict cannot pass on: "
                "call model.policy.predict(obs, action_masks=env.action_masks())"
            )
        if deterministic:
            return vote(posterior(self.q_net.preprocess(obs)), legal)
        current = draws.current(posterior, len(rows), starting).to(rows.device)
        values = posterior.drawn_values(self.q_net.preprocess(obs), current)
        return only_legal(self.q_net.checked(values), legal).argmax(-1)

    def _pay(self, draws: BoldDraws) -> None:
        rewards = self._training.last_rewards()
        units = self._training.units
        if units is None:
            draws.pay(rewards)
        else:
            draws.pay(rewards, units.has_found_nothing, units.pays_for_living)

    def _log(self, starting: np.ndarray) -> None:
        algorithm = self._training.algorithm
        if algorithm.replay_buffer.added % _LOG_EVERY and not np.count_nonzero(starting):  # every dump has a start
            return
        algorithm.logger.record_mean("explore/disagreement", float(self.disagreement(algorithm._last_obs).mean()))
        if self._training.units is not None:
            algorithm.logger.record("explore/reward_unit", self._training.units.unit)
        if isinstance(self._training_draws, BoldDraws):
            algorithm.logger.record_mean("explore/bold_share", float(self._training_draws.are_bold.mean()))

    def set_training_mode(self, mode: bool) -> None:
        if mode:
            self._training.before_gradient_steps(self.q_net.posterior)
        if mode != self.q_net.training:
            self.q_net.train(mode)
        self.training = mode

    @classmethod
    def load(cls, path: str, device: torch.device | str = "auto", *, trusted: Iterable[Any] = ()) -> "ThompsonPolicy":
        """Read what ``policy.save`` wrote, without running any code of the file's choice.

        :param path: the file
        :param device: where to run it
        :param trusted: your own classes that the policy was built with, such as a features extractor
        """
        saved = read_policy_file(path, [ConvTrunk, *trusted])
        try:
            keywords = _completed(saved["data"])
            keywords["lr_schedule"] = cls._dummy_schedule
            policy = cls(**keywords)
            policy.load_state_dict(saved["state_dict"])
        except (KeyError, IndexError, TypeError, RuntimeError) as error:
            raise ValueError(f"{path} was not written by a Thompson policy's save(): {error}") from error
        return policy.to(get_device(device))

    def get_extra_state(self) -> torch.Tensor:
        """The format's version and two generators' states. SB3's users expect only tensors in a ``state_dict``."""
        states = [generator.get_state() for generator in self._generators()]
        return torch.cat([torch.tensor([FORMAT_VERSION], dtype=torch.uint8), *states])

    def set_extra_state(self, state: torch.Tensor) -> None:
        check_header("the saved policy", header("thompson-policy", int(state[0])), "thompson-policy", FORMAT_VERSION)
        for generator, part in zip(self._generators(), state[1:].cpu().chunk(2), strict=True):
            generator.set_state(part.clone())

    def _generators(self) -> tuple[torch.Generator, torch.Generator]:
        return self.q_net.posterior.context.generator, self._training_draws.generator

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            "action_masks": self.action_masks,
            "activation_fn": self.activation_fn,
            "features_extractor_class": self.features_extractor_class,
            "features_extractor_kwargs": self.features_extractor_kwargs,
            "optimizer_class": self.optimizer_class,
            "optimizer_kwargs": self.optimizer_kwargs,
            "lr_schedule": self._dummy_schedule,
            "net_arch": list(self.net_arch),
            **self._own_keywords(),
        }

    def _own_keywords(self) -> dict[str, Any]:
        return {
            "posterior": self._recipe.plugin,
            "posterior_options": self._recipe.options,
            "scale_rewards": self.scale_rewards,
        }


def _completed(stored: dict[str, Any]) -> dict[str, Any]:
    """A file's keywords, with the values that its release had for those that are newer."""
    options = with_former_defaults("posterior", stored["posterior"], stored.get("posterior_options") or {})
    return {"scale_rewards": False} | stored | {"posterior_options": options}


def _extractor(space: Any, normalize_images: bool, keywords: dict[str, Any]) -> type[BaseFeaturesExtractor]:
    if isinstance(space, spaces.Dict):
        return CombinedExtractor
    if not is_image_space(space, normalized_image=not normalize_images) or min(space.shape[1:]) < MIN_CONV_SIDE:
        return FlattenExtractor
    return NatureCNN if "features_dim" in keywords else ConvTrunk
