"""Go-Explore as an SB3 callback."""

from collections.abc import Sequence
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor, unwrap_vec_wrapper
from stable_baselines3.common.vec_env.base_vec_env import CloudpickleWrapper

from explore_plugins.go_explore.checks import checked_demonstrations, checked_search_options
from explore_plugins.go_explore.scout import Order
from explore_plugins.go_explore.teacher import Teacher
from explore_plugins.options import checked
from explore_plugins.plugins.seeding import hashed_seeds
from explore_plugins.settings import Index
from explore_plugins.wrappers.restarts import OUTCOME, Restartable  # type: ignore[import-not-found]

from .internals.carried_state import CarriedState
from .internals.imitation import Imitation, imitation_for

ATTRIBUTE = "explore_plugins_teacher"  # of the model, which saves and loads all of its attributes
_LONGEST_EPISODE = 100_000  # steps of one env, beyond which it is taken to have no episodes


class GoExploreCallback(BaseCallback):
    """Finds the reward by a search from saved states, and teaches it to the agent.

    It does nothing while the agent's return may be rising. At a stall, it searches between two episodes of the first
    env. If it finds a clearly better episode, practice begins ever further back along that, and the agent imitates it,
    until the agent matches it from true starts. The search's steps count in ``total_timesteps``. The logged return is
    from true starts alone. The model carries the search and the lesson, into its file and its next ``learn()``.

    >>> from stable_baselines3 import PPO
    >>> model = PPO("MlpPolicy", "MountainCar-v0", n_steps=64, seed=0).learn(128, callback=GoExploreCallback())

    :param search: whether to search. Otherwise the lessons are the demonstrations, and the agent's own rare successes
    :param restarts: whether practice begins at saved states
    :param imitation: whether the agent imitates a lesson, and off-policy also gets it in each batch
    :param demonstrations: episodes to teach first: a Minari dataset or its id, or a list of ``Demonstration``
    :param budget: the steps of the whole run, if it is split into many calls. A search may then outlast its call
    :param options: the keywords of ``GoExplore``, such as ``cells``
    """

    def __init__(
        self,
        *,
        search: bool = True,
        restarts: bool = True,
        imitation: bool = True,
        demonstrations: Any = None,
        budget: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.searches = checked("search", bool, search)
        self.restarts = checked("restarts", bool, restarts)
        self.imitates = checked("imitation", bool, imitation)
        if not imitation and not (restarts and (search or demonstrations is not None)):
            raise ValueError("with imitation=False, only restarts can teach, and they need a search or demonstrations")
        self.demonstrations = demonstrations
        self.budget = checked("budget", Index | None, budget)
        self.options = checked_search_options(options)
        self._carried: _Carried | None = None

    @property
    def teacher(self) -> Teacher:
        """What decides when to search and what to teach. It is made when ``learn()`` starts."""
        if self._carried is None:
            raise AttributeError("the teacher is made when learn() starts with this among its callbacks")
        return self._carried.teacher

    @property
    def _settings(self) -> tuple[Any, ...]:
        """Those with which another callback takes over the teacher as it is."""
        return self.searches, self.restarts, self.imitates, id(self.demonstrations), self.options

    def __getstate__(self) -> dict[str, Any]:
        names = ("searches", "restarts", "imitates", "demonstrations", "budget", "options")
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        BaseCallback.__init__(self)
        vars(self).update(state, _carried=None)

    def _init_callback(self) -> None:
        model = self.model
        if not isinstance(model, OnPolicyAlgorithm | OffPolicyAlgorithm):
            raise TypeError(f"{type(model).__name__} shows callbacks no steps, so Go-Explore cannot serve it")
        carried = getattr(model, ATTRIBUTE, None)
        if not isinstance(carried, _Carried) or carried.envs is not model.env or carried.settings != self._settings:
            carried = self._attach(model, carried)
            setattr(model, ATTRIBUTE, carried)
        self._carried = carried

    def _attach(self, model: BaseAlgorithm, earlier: Any) -> "_Carried":
        envs: Any = model.env
        _make_restartable(envs)
        seed = hashed_seeds(model.seed)[0] % 2**31
        imitation = imitation_for(model, seed) if self.imitates else None
        [space] = envs.unwrapped.get_attr("observation_space", 0)
        given = checked_demonstrations(self.demonstrations, space, envs.action_space)
        if not (self.searches or self.imitates) and all(episode.seed is None for episode in given):
            raise ValueError("with imitation=False, only restarts can teach, and they need a demonstration's seed")
        teacher = Teacher(envs.num_envs, seed, self.searches, self.restarts, given)
        if earlier is not None:
            teacher.load_state_dict(_Carried.state_of(earlier))
        if isinstance(earlier, _Carried) and earlier.imitation:
            earlier.imitation.stop()  # which Ctrl-C may have left in the algorithm's training
        options = CloudpickleWrapper(self.options)
        were_just_reset = model.num_timesteps == 0 or earlier is not None  # as SB3 does after loading and set_env
        envs.env_method("go_explore", "join", options, seed, None, were_just_reset)
        envs.env_method("go_explore", "join", options, seed, teacher.search, indices=0)
        return _Carried(teacher, envs, imitation, self._settings)

    def _on_training_start(self) -> None:
        carried: _Carried = getattr(self.model, ATTRIBUTE)
        if carried is not self._carried:
            raise ValueError("a model takes one GoExploreCallback or SelfImitationCallback, and this one has two")
        self._imitation = carried.imitation
        self._continues_a_run = self.model.num_timesteps > 0
        self._send_plans(range(self.training_env.num_envs))

    def _on_rollout_start(self) -> None:
        if self._imitation:
            self._imitation.before_rollout(self.teacher)

    def _on_step(self) -> bool:
        assert self._carried
        ended = self.locals["dones"].nonzero()[0].tolist()
        if not ended:
            self._carried.steps_since_an_end += 1
            if self._carried.steps_since_an_end >= _LONGEST_EPISODE:
                raise ValueError("Go-Explore works between episodes, and none ends in this env: give it a TimeLimit")
            return True
        self._carried.steps_since_an_end = 0
        for env in ended:
            self._take_outcome(env, self.locals["infos"][env])
        if self._has_order and 0 in ended:
            self._take_report()
        if self._plans_are_stale():
            self._send_plans(range(self.training_env.num_envs))
        else:
            self._send_plans(ended)
        return True

    def _on_rollout_end(self) -> None:
        if self._imitation:
            self._imitation.after_rollout()
        for name, value in self.teacher.metrics().items():
            self.logger.record(f"explore/{name}", value)

    def _on_training_end(self) -> None:
        self.training_env.env_method("go_explore", "rest")
        if self._imitation:
            self._imitation.stop()

    def _take_outcome(self, env: int, info: dict[str, Any]) -> None:
        outcome = info.pop(OUTCOME, None)
        if outcome is None:
            return
        self.teacher.add_outcome(env, outcome)
        if outcome.lesson is not None:
            info.pop("episode", None)  # a VecMonitor's

    def _take_report(self) -> None:
        [report] = self.training_env.env_method("go_explore", "take_report", indices=0)
        if report is None:
            return
        self.teacher.add_report(report)
        self.model.num_timesteps += report.steps
        if report.interruption:
            raise report.interruption
        if not (self.imitates or report.is_instant):
            raise ValueError(
                f"with imitation=False, only restarts can teach, and the simulator {report.simulator!r} has none "
                "beyond an episode's start: allow imitation, or use a bonus"
            )

    def _plans_are_stale(self) -> bool:
        teacher = self.teacher
        if (teacher.phase, teacher.lessons, teacher.needs_replay) != self._planned_for:
            return True
        lesson = teacher.lesson
        return lesson is not None and abs(lesson.start - self._planned_start) > 2 * lesson.stride

    def _order(self) -> Order | None:
        """With no budget, a call that goes on with a run may be one of many."""
        model = self.model
        end = max(model._total_timesteps, self.budget or 0)
        may_go_on = self.budget is None and self._continues_a_run
        return self.teacher.order(end - model.num_timesteps, may_go_on)

    def _send_plans(self, indices: Sequence[int]) -> None:
        """Each env hears where its next episode begins while the present one is still under way."""
        teacher, envs = self.teacher, self.training_env
        for env in indices:
            restart = teacher.restart(env)
            envs.env_method("go_explore", "plan", restart, teacher.keep_from, teacher.simulator, indices=env)
        order = self._order()
        envs.env_method("go_explore", "give_order", order, indices=0)
        self._has_order = order is not None
        if len(indices) == envs.num_envs:
            self._planned_for = teacher.phase, teacher.lessons, teacher.needs_replay
            self._planned_start = teacher.lesson.start if teacher.lesson else 0.0


class SelfImitationCallback(GoExploreCallback):
    """Keeps a stalled agent's rare successes, and has it imitate them until it repeats them. It saves no states.

    :param demonstrations: episodes to imitate first: a Minari dataset or its id, or a list of ``Demonstration``
    """

    def __init__(self, *, demonstrations: Any = None) -> None:
        super().__init__(search=False, restarts=False, demonstrations=demonstrations)


class _Carried(CarriedState):
    __slots__ = ("envs", "imitation", "settings", "steps_since_an_end", "teacher")

    source = "the search in the model"
    kind = "Go-Explore teacher"
    version = 1

    def __init__(self, teacher: Teacher, envs: VecEnv, imitation: Imitation | None, settings: tuple[Any, ...]) -> None:
        self.teacher = teacher
        self.envs = envs
        self.imitation = imitation
        self.settings = settings
        self.steps_since_an_end = 0  # of an episode in any env

    def state_dict(self) -> dict[str, Any]:
        return self.teacher.state_dict()


def _make_restartable(envs: VecEnv) -> None:
    monitor: Any = unwrap_vec_wrapper(envs, VecMonitor)
    if monitor and monitor.results_writer:
        raise ValueError(
            "a VecMonitor would write practice episodes to its file: put a Monitor around each env instead"
        )
    inner = envs.unwrapped
    if isinstance(inner, DummyVecEnv):
        inner.envs = [env if isinstance(env, Restartable) else Restartable(env) for env in inner.envs]
    elif not all(inner.env_is_wrapped(Restartable)):
        raise ValueError(
            f"Go-Explore cannot reach the envs of a {type(inner).__name__}: wrap each in "
            "explore_plugins.wrappers.Restartable, as make_vec_env(..., wrapper_class=Restartable) does"
        )
    elif outer := {cls for cls in inner.get_attr("__class__") if not issubclass(cls, Restartable)}:
        raise ValueError(f"Restartable must be an env's outermost wrapper, and {outer.pop().__name__} is outside it")
