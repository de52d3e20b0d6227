"""What a study compares."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any

from ..runs.config.zoo_config import configured
from ..runs.keywords import merged
from ..runs.settings import BASELINE, RunSettings
from ..runs.strategies import plugins_in

_EPSILON = ("exploration_initial_eps", "exploration_final_eps")


@dataclass(frozen=True)
class Arm:
    """One cell of a study, to be run on each seed."""

    env: str
    algo: str
    strategy: str
    varied: dict[str, Any] = field(default_factory=dict)  # the options that tell it from its neighbours
    origin: str = ""  # an arm that has one starts no more runs

    @property
    def label(self) -> str:
        words = [self.strategy, *(f"{key}={value!r}" for key, value in _flat(self.varied))]
        if self.origin:
            words.append(f"({self.origin})")
        return " ".join(words)

    @property
    def as_asked(self) -> "Arm":
        """The arm that a command names."""
        return replace(self, origin="")

    @property
    def definition_names(self) -> tuple[str, str, str]:
        """Under which a study stores what its env, its algorithm and its strategy stand for."""
        strategy = f"the strategy {self.label}, for {self.algo} on {self.env},"
        return f"the env {self.env}", f"the algorithm {self.algo}", strategy

    def run_name(self, seed: int) -> str:
        return f"{self.env}, {self.algo}, {self.label}, seed {seed}"


@dataclass(frozen=True)
class Conditions:
    """What every arm shares. A key that names an algorithm or a strategy holds keywords for it alone."""

    steps: int
    n_envs: int
    normalize: bool
    agent: dict[str, Any]
    options: dict[str, Any]
    env_options: dict[str, Any]
    normalize_reward: bool = False
    map_features: list[int] | None = None
    config: dict[str, dict[str, Any]] = field(default_factory=dict)  # each env's section, which overrides the above

    def settings(self, arm: Arm, seed: int, arms: Sequence[Arm]) -> RunSettings:
        agent = _for_one(self.agent, arm.algo, [other.algo for other in arms])
        options = _for_one(self.options, arm.strategy, [other.strategy for other in arms])
        if arm.strategy == BASELINE:
            options = {}
        if "posterior" in plugins_in(arm.strategy):  # which takes the place of the other arms' ε
            agent = {key: value for key, value in agent.items() if key not in _EPSILON}
        shared: dict[str, Any] = asdict(self) | {"agent": agent, "options": merged(options, arm.varied)}
        section = shared.pop("config").get(arm.env, {})
        return configured(RunSettings(arm.env, arm.algo, arm.strategy, seed=seed, **shared), section)

    def for_only(self, kept: Sequence[Arm], arms: Sequence[Arm]) -> "Conditions":
        """Without the keywords that are for the other arms' strategies alone."""
        others = {arm.strategy for arm in arms} - {arm.strategy for arm in kept}
        return replace(self, options={key: value for key, value in self.options.items() if key not in others})


def arms_of(envs: Sequence[str], algos: Sequence[str], strategies: Sequence[str], vary: Mapping[str, Any]) -> list[Arm]:
    """The whole product. The baseline has no options to vary."""
    arms = []
    for env, algo, strategy in product(envs, algos, strategies):
        if algo in vary:
            raise ValueError(f"vary reaches the strategies' options, not those of {algo}: run a study for each value")
        own = {} if strategy == BASELINE else _for_one(vary, strategy, strategies)
        arms += [Arm(env, algo, strategy, varied) for varied in _choices(own)]
    return [arm for index, arm in enumerate(arms) if arm not in arms[:index]]


def _choices(vary: Mapping[str, Any]) -> list[dict[str, Any]]:
    axes = {}
    for key, values in sorted(vary.items()):
        if not isinstance(values, dict | list) or not values:
            raise ValueError(f"to vary {key}, give a list of values, not {values!r}; words in a list need quotes")
        if isinstance(values, dict):
            values = _choices(values)
        axes[key] = values
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _for_one(keywords: Mapping[str, Any], name: str, names: Sequence[str]) -> dict[str, Any]:
    own = keywords.get(name, {})
    if not isinstance(own, dict):
        raise ValueError(f"what is for {name} alone is written {name}.KEY=VALUE, not {name}={own!r}")
    return merged({key: value for key, value in keywords.items() if key not in names}, own)


def _flat(nested: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
