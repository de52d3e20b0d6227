"""The docs' tables of time and memory, from runs/costs.csv."""

from collections import defaultdict

from common import header, main, row
from costs import recorded

_SETUPS = {
    "ppo": "with PPO at SB3's defaults",
    "16": "with PPO, on 16 envs with 4 epochs",
    "wrapper": "as a wrapper of one env, with PPO at SB3's defaults",
    "dqn": "with DQN at SB3's defaults",
}


def _span(values: list[float], form: str) -> str:
    return f"{min(values):{form}} to {max(values):{form}}"


def bonuses() -> None:
    """what a bonus adds to the plain algorithm, in each set-up"""
    added = recorded("added")
    header("set-up", "added to the plain algorithm", "command")
    for prefix, setup in _SETUPS.items():
        tasks = {name.split()[1]: each["added"] for name, each in added.items() if name.split()[0] == prefix}
        row(f"`auto` {setup}", ", ".join(f"{task} {share:.0%}" for task, share in tasks.items()), "`bonus_cost.py`")
    atari = recorded("montezuma")
    shares = ", ".join(f"{arm} {atari[arm]['added']:.0%}" for arm in ("`rnd`", "`vime`", "`auto`"))
    row("PPO on Montezuma's Revenge, with RL Zoo's settings", shares, "`atari_cost.py`")
    memory = [each["ratio"] - 1 for each in recorded("memory").values()]
    row("PPO's peak memory, on two sizes of image", f"`rnd` {_span(memory, '.0%')}", "`tensor_cost.py memory`")


def adapters() -> None:
    """from adapter_cost.py: µs a transition for auto, and the range over all the bonuses where they were timed"""
    times = defaultdict(dict)
    for case, each in recorded("adapters").items():
        bonus, adapter, space, envs = case.split()
        times[int(envs), adapter, space][bonus] = each["us"]
    spaces = "vectors", "grids", "images"
    header("envs", "adapter", *spaces)
    for envs, adapter in sorted({key[:2] for key in times}):
        row(f"{envs:,}", f"`{adapter}`", *(_auto_and_others(times[envs, adapter, space]) for space in spaces))


def _auto_and_others(times: dict[str, float]) -> str:
    if len(times) < 2:
        return "".join(f"{each:,.0f}" for each in times.values()) or "not run"
    return f"{times['auto']:,.0f} ({_span(list(times.values()), ',.0f')})"


def counts() -> None:
    """from scale_cost.py"""
    header("bonus", "tensor operations", "waits for the host")
    for arm, each in recorded("counts 4096").items():
        row(arm, f"{each['operations']:,.0f}", f"{each['waits']:.0f}")


def peers() -> None:
    """from peer_cost.py, scale_cost.py and tensor_cost.py"""
    speeds = ", ".join(f"`{bonus}` {each['ratio']:.1f}×" for bonus, each in recorded("rlexplore").items())
    torchrl = [each["ratio"] for each in recorded("torchrl").values()]
    header("beside", "our speed", "command")
    row("RLeXplore (`rllte-core` 1.0.1)", speeds, "`peer_cost.py`")
    passes = ", ".join(f"{each['ratio']:.1f}× with `epochs={epochs}`" for epochs, each in recorded("rsl_rl").items())
    row("rsl_rl 6.1, on 4,096 envs", f"`rnd` {passes}", "`scale_cost.py rsl_rl`")
    row("TorchRL", f"`rnd` {_span(torchrl, '.1f')}×", "`tensor_cost.py torchrl`")


def thompson() -> None:
    """from thompson_cost.py"""
    header("network", "posterior", "times plain DQN's CPU")
    for network, part in (("small", "gradient_step"), ("Atari", "atari")):
        for arm, each in recorded(part).items():
            row(network, arm, f"{each['ratio']:.2f}")


if __name__ == "__main__":
    main(bonuses, adapters, counts, peers, thompson)
