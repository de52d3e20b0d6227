"""The gradient steps that imagined rollouts add to an algorithm's own."""

import pytest
from sb3_contrib import QRDQN
from stable_baselines3 import DQN, SAC, TD3
from stable_baselines3.common.utils import polyak_update

from explore_plugins.integrations.sb3 import BonusCallback, RolloutCallback
from explore_plugins.integrations.sb3.internals.extra_updates import extra_updates
from tests.helpers import RAW, Formula, clocks, same_policy, tiny
from tests.integrations.sb3.test_replay import Samples
from tests.rollouts.test_rollouts import marked

# On two envs, the model is first fitted at step 20, which is also the first to be trained after.
LATE = {"learning_starts": 19, "train_freq": 1}


@pytest.mark.parametrize(
    ("own", "env_steps", "share", "most", "total"),
    [
        (1, 1, 0.9, 10, 10),
        (1, 1, 0.5, 10, 2),
        (1, 1, 0.1, 10, 1),
        (1, 1, 1.0, 10, 10),
        (1, 1, 0.9, 3, 3),
        (1, 4, 0.9, 10, 10),
        (1, 4, 0.9, 1, 1),
        (64, 64, 0.9, 10, 640),
        (4, 1, 0.9, 10, 10),
        (10, 1, 0.9, 10, 10),
        (20, 1, 0.9, 10, 20),
        (0, 1, 0.9, 10, 0),
    ],
)
def test_real_transitions_are_replayed_as_often_as_before_within_the_limit(own, env_steps, share, most, total):
    assert own + extra_updates(own, env_steps, share, most) == total


@pytest.mark.parametrize("algorithm", [SAC, TD3])
def test_they_train_as_the_users_own_would_with_a_schedule_and_a_bonus(algorithm):
    def trained(gradient_steps, **keywords):
        agent = tiny(
            algorithm, clocks(algorithm), gradient_steps=gradient_steps, learning_rate=lambda p: p / 99, **LATE
        )
        callbacks = [marked(ratio=0.8, **keywords), BonusCallback(Formula, **RAW), Samples()]
        return agent.learn(24, callbacks, log_interval=None)

    ours = trained(1)
    assert (ours._n_updates, ours.gradient_steps, ours.logger.name_to_value["explore/extra_updates"]) == (15, 1, 4)
    assert same_policy(ours, trained(5, max_updates=1))


def test_as_many_gradient_steps_as_transitions_counts_every_env():
    agent = tiny(DQN, clocks(DQN), gradient_steps=-1, **LATE).learn(20, marked(ratio=0.75))
    assert (agent._n_updates, agent.gradient_steps) == (8, -1)


@pytest.mark.parametrize("algorithm", [DQN, QRDQN])
def test_the_target_network_keeps_pace_with_the_gradient_steps_and_epsilon_with_the_real_ones(algorithm, monkeypatch):
    def noting(parameters, *rest):
        if not isinstance(parameters, list):  # which the batch norms' statistics are
            copied_at.append(agent._n_updates)
        polyak_update(parameters, *rest)

    copied_at = []
    agent = tiny(algorithm, clocks(algorithm), target_update_interval=40, exploration_fraction=1, **LATE)
    monkeypatch.setattr(f"{algorithm.__module__}.polyak_update", noting)
    agent.learn(32, marked())
    assert copied_at == [10, 30, 50]  # 40 transitions of two envs would have had 20 gradient steps
    assert agent.exploration_rate == agent.exploration_schedule(0)


def test_after_ctrl_c_the_gradient_steps_are_the_users(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    agent = tiny(DQN, clocks(DQN), **LATE)
    hook = agent.policy.optimizer.register_step_post_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(40, marked())
    hook.remove()
    agent.save(tmp_path / "agent.zip")
    assert DQN.load(tmp_path / "agent.zip").gradient_steps == 1
    agent.gradient_steps = 3
    assert agent.learn(2, marked(), reset_num_timesteps=False).gradient_steps == 3


@pytest.mark.parametrize("again", [list, marked])
def test_an_error_in_a_later_callback_leaves_no_extra_updates_behind(again):
    class Fails(Samples):
        def _on_rollout_end(self):
            if self.num_timesteps == 20:
                raise RuntimeError

    agent = tiny(DQN, clocks(DQN), **LATE)
    with pytest.raises(RuntimeError):
        agent.learn(40, [marked(), Fails()])
    assert agent.learn(2, again(), reset_num_timesteps=False).gradient_steps == 1


def test_two_rollout_callbacks_are_refused():
    with pytest.raises(ValueError, match="one RolloutCallback"):
        SAC("MlpPolicy", "Pendulum-v1", buffer_size=10).learn(1, [RolloutCallback(), RolloutCallback()])
