"""The docs' tables of time and memory, from runs/costs.csv and runs/maze_cost.csv."""

from common import header, main, row
from costs import recorded
from records import Record


def _span(values: list[float], form: str) -> str:
    return f"{min(values):{form}} to {max(values):{form}}"


def _added_in_mazes() -> list[float]:
    added = []
    for each in Record("maze_cost").rows():
        bonus = float(each["bonus_seconds"])
        added.append(bonus / (float(each["cpu_seconds"]) - bonus))
    return added


def bonuses() -> None:
    """what a bonus adds to plain PPO, in each set-up"""
    callback = recorded("in_callback")
    wrapper = recorded("overhead")["wrapper"]
    minatar = [each["added"] for each in recorded("minatar").values()]
    atari = recorded("montezuma")
    memory = [each["ratio"] - 1 for each in recorded("memory").values()]
    header("set-up", "added to plain PPO", "command")
    added = ", ".join(f"`{bonus}` {each['added']:.0%}" for bonus, each in callback.items())
    row("MountainCar, at SB3's defaults", added, "`bonus_cost.py in_callback`")
    row("the same, through a wrapper", f"`vime` {wrapper['added']:.0%}", "`bonus_cost.py overhead`")
    added = ", ".join(f"{arm} {atari[arm]['added']:.0%}" for arm in ("`rnd`", "`vime`", "`auto`"))
    row("Montezuma's Revenge, with RL Zoo's settings", added, "`atari_cost.py`")
    row("three MiniGrid mazes, with 16 envs", f"`auto` {_span(_added_in_mazes(), '.0%')}", "`mazes.py bonus_share`")
    row("three MinAtar games, with 16 envs and 4 epochs", f"`auto` {_span(minatar, '.0%')}", "`bonus_cost.py minatar`")
    row("peak memory, on two sizes of image", f"`rnd` {_span(memory, '.0%')}", "`tensor_cost.py memory`")


def peers() -> None:
    """from peer_cost.py and tensor_cost.py"""
    speeds = ", ".join(f"`{bonus}` {each['ratio']:.1f}×" for bonus, each in recorded("rlexplore").items())
    torchrl = [each["ratio"] for each in recorded("torchrl").values()]
    header("beside", "our speed", "command")
    row("RLeXplore (`rllte-core` 1.0.1)", speeds, "`peer_cost.py`")
    row("TorchRL", f"`rnd` {_span(torchrl, '.1f')}×", "`tensor_cost.py torchrl`")


def thompson() -> None:
    """from thompson_cost.py"""
    header("network", "posterior", "times plain DQN's CPU")
    for network, part in (("small", "gradient_step"), ("Atari", "atari")):
        for arm, each in recorded(part).items():
            row(network, arm, f"{each['ratio']:.2f}")


if __name__ == "__main__":
    main(bonuses, peers, thompson)
