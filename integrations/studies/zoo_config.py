"""Reading RL Zoo's hyperparameter files. A run stores its env's section as plain data."""

import copy
import os
import re
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import Field

from explore_plugins.options import Count, SmallCount, checked

from .json_values import as_stored
from .settings import ALGORITHMS, RunSettings

Config = str | os.PathLike[str] | Mapping[str, Any] | None
_ALGORITHM_OF_FILE = {"ppo_lstm": "recurrent-ppo", **{name: name for name in ALGORITHMS}}
_IN_THE_SETTINGS = ("n_timesteps", "n_envs", "env_kwargs")


class _Loader(yaml.SafeLoader):
    """Also reads 1e-3 as a number, as YAML 1.2 does, and the config.yml that the Zoo leaves beside an agent."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Before any ``<<`` is merged in, whose keys are meant to be overridden."""
        node = super().compose_mapping_node(anchor)
        keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<")
        for key in (key for key, count in keys.items() if count > 1):
            warnings.warn(f"the config has {key} more than once in one place, and only the last counts", stacklevel=1)
        return node


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?[\d.]+[eE][-+]?\d+$"), list("-+.0123456789"))
_Loader.add_constructor("tag:yaml.org,2002:python/tuple", lambda loader, node: loader.construct_sequence(node, True))
_Loader.add_constructor(
    "tag:yaml.org,2002:python/object/apply:collections.OrderedDict",
    lambda loader, node: dict(*loader.construct_sequence(node, True)),
)


@dataclass(frozen=True)
class Flags:
    """What the command says itself, which overrides the file. None leaves a setting to the file, or to its default."""

    steps: int | None = None
    n_envs: int | None = None
    normalize: bool | None = None
    normalize_reward: bool | None = None
    wrappers: Sequence[Any] | None = None
    frame_stack: int | None = None

    def or_defaults(self) -> dict[str, Any]:
        """Those that a run's settings have, as they are without a file."""
        given = {name: getattr(self, name) for name in ("steps", "n_envs", "normalize", "normalize_reward")}
        return {name: getattr(RunSettings, name) if value is None else value for name, value in given.items()}


def algorithm_of(config: Config) -> str:
    """The Zoo names a file after its algorithm."""
    is_file = isinstance(config, str | os.PathLike)
    return _ALGORITHM_OF_FILE.get(Path(config).stem if is_file else "", RunSettings.algo)  # type: ignore[arg-type]


def section(config: Config, env: str, flags: Flags) -> dict[str, Any]:
    """An env's hyperparameters, with the flags written in."""
    found: dict[str, Any] = {}
    if config:
        found = _of_env(config, env)
        found["normalize"] = _normalization(found.get("normalize"), flags)
        found |= _given(n_timesteps=flags.steps, n_envs=flags.n_envs)
    wrappers = [flags.wrappers] if isinstance(flags.wrappers, str) else flags.wrappers
    found |= _given(env_wrapper=list(wrappers or []) or None, frame_stack=flags.frame_stack)
    checked("frame_stack", SmallCount | None, found.get("frame_stack"))
    return as_stored("config", found)


def configured(settings: RunSettings, config: dict[str, Any]) -> RunSettings:
    """With a section's budget, envs and normalisation, and the rest of it as the settings' ``config``."""
    normalization = config.get("normalize", {})
    env_options = checked("env_kwargs", dict[str, Any] | None, config.get("env_kwargs")) or {}
    return replace(
        settings,
        steps=checked("n_timesteps", Annotated[int, Field(gt=0)], config.get("n_timesteps", settings.steps)),
        n_envs=checked("n_envs", Count, config.get("n_envs", settings.n_envs)),
        normalize=normalization.get("norm_obs", settings.normalize),
        normalize_reward=normalization.get("norm_reward", settings.normalize_reward),
        env_options=env_options | settings.env_options,
        config={key: value for key, value in config.items() if key not in _IN_THE_SETTINGS},
    )


def _of_env(config: Any, env: str) -> dict[str, Any]:
    where = "the config" if isinstance(config, Mapping) else os.fspath(config)
    sections = config if isinstance(config, Mapping) else _read(Path(config))
    if not isinstance(sections, Mapping):
        raise ValueError(f"{where} must be a YAML file of hyperparameters under each env's id, as RL Zoo's are")
    if sections.keys() & {"policy", "n_timesteps"}:  # as the Zoo saves one run's
        return copy.deepcopy(dict(sections))
    is_atari = env.rpartition(":")[2].startswith("ALE/") or "NoFrameskip" in env
    for name in (env, env.rpartition(":")[2], "atari" if is_atari else "default"):
        if name in sections:
            return copy.deepcopy(checked(f"the section {name} of {where}", dict[str, Any], sections[name]))
    raise ValueError(
        f"{where} has no section for {env}, and none named default; it has {', '.join(map(str, sections))}"
    )


def _read(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not YAML: {error}") from None


def _normalization(setting: Any, flags: Flags) -> dict[str, Any]:
    """``VecNormalize``'s keywords."""
    from .training.zoo_objects import evaluated  # which needs torch

    setting = checked("normalize", bool | dict[str, Any] | None, evaluated("normalize", setting))
    is_on = setting is True or isinstance(setting, dict)
    keywords = {"norm_obs": is_on, "norm_reward": is_on} | (setting if isinstance(setting, dict) else {})
    return keywords | _given(norm_obs=flags.normalize, norm_reward=flags.normalize_reward)


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}
