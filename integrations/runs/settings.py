"""What defines a run."""

import pkgutil
from dataclasses import asdict, dataclass, field
from typing import Any

BASELINE = "none"
_MOST_ENVS = 65_536
SEARCH = "policy-search"

# name on the command line -> its class
ALGORITHMS = {
    "a2c": "stable_baselines3:A2C",
    "ars": "sb3_contrib:ARS",
    "crossq": "sb3_contrib:CrossQ",
    "ddpg": "stable_baselines3:DDPG",
    "dqn": "stable_baselines3:DQN",
    "maskable-ppo": "sb3_contrib:MaskablePPO",
    SEARCH: "explore_plugins:PolicySearch",
    "ppo": "stable_baselines3:PPO",
    "qrdqn": "sb3_contrib:QRDQN",
    "recurrent-ppo": "sb3_contrib:RecurrentPPO",
    "sac": "stable_baselines3:SAC",
    "td3": "stable_baselines3:TD3",
    "tqc": "sb3_contrib:TQC",
    "trpo": "sb3_contrib:TRPO",
}
OFF_POLICY = ("crossq", "ddpg", "dqn", "qrdqn", "sac", "td3", "tqc")


@dataclass(frozen=True)
class RunSettings:
    """One algorithm with one strategy on one task and one seed. Every value is plain data."""

    env: str
    algo: str = "ppo"
    strategy: str = "auto"
    steps: int = 100_000
    seed: int = 0
    n_envs: int = 1
    normalize: bool = True  # the policy's vector observations, by VecNormalize
    agent: dict[str, Any] = field(default_factory=dict)  # the algorithm's keywords
    options: dict[str, Any] = field(default_factory=dict)  # the strategy's keywords
    env_options: dict[str, Any] = field(default_factory=dict)  # gym.make's keywords
    normalize_reward: bool = False  # the learner's rewards, by VecNormalize
    map_features: list[int] | None = None  # the two features of the map; by default see episodes.place
    config: dict[str, Any] = field(default_factory=dict)  # in RL Zoo's terms: wrappers, and what agent overrides
    vector_form: bool = True  # several envs take the task's own, where it has one
    one_hot_view: bool = True  # of MiniGrid, in place of its cells' codes
    dataset: str | None = None  # Minari's id or folder of one, whose steps take the place of the env's

    def __post_init__(self) -> None:
        if self.algo not in ALGORITHMS:
            raise ValueError(f"unknown algorithm {self.algo!r}; choose from {', '.join(ALGORITHMS)}")
        if self.steps < 1 or self.n_envs < 1:
            raise ValueError("steps and n_envs must be at least 1")
        if self.n_envs > _MOST_ENVS:
            raise ValueError(f"n_envs is {self.n_envs:,}, and one process holds at most {_MOST_ENVS:,} envs")
        if not 0 <= self.seed < 2**32:
            raise ValueError(f"the seed must lie between 0 and {2**32 - 1}")
        if self.map_features and (len(self.map_features) != 2 or min(self.map_features) < 0):
            raise ValueError(f"map_features must be the indices of two features, not {self.map_features}")
        if self.dataset and self.algo != SEARCH:
            raise ValueError(f"only --algo {SEARCH} learns from a dataset")
        if self.strategy == BASELINE and self.options:
            raise ValueError(f"the strategy {BASELINE!r} takes no options: drop {', '.join(self.options)}")

    def first_difference(self, other: "RunSettings") -> str | None:
        return next((name for name, value in asdict(self).items() if getattr(other, name) != value), None)

    @property
    def algorithm(self) -> Any:
        return pkgutil.resolve_name(ALGORITHMS[self.algo])
