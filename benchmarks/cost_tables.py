"""The docs' tables of time and memory, from runs/costs.csv."""

from common import header, main, row
from costs import recorded

RLEXPLORE_AIMS = {"rnd": "1.5×", "icm": "1.5×", "e3b": "3×"}
TASK_NAMES = {"SparseCartPoleSwingUp": "swing-up", "SparseHalfCheetah": "HalfCheetah"}


def ppo() -> None:
    """from bonus_cost.py"""
    callback, wrapper = recorded("in_callback"), recorded("overhead")["wrapper"]
    header("CPU added by", "part", "figure", "aim")
    what = "the callback with `vime`, timed inside it over 20 rollouts"
    row(what, "`in_callback`", f"{callback['vime']['added']:.1%}", "8%")
    what = "the callback with `auto`, likewise"
    row(what, "`in_callback`", f"{callback['auto']['added']:.1%}", "15%")
    what = "the wrapper with `vime`: the median of 40 paired rollouts, and its quartiles"
    row(what, "`overhead`", "{added:.0%} ({low:.0%} to {high:.0%})".format(**wrapper), "15%")


def tensors() -> None:
    """from tensor_cost.py"""
    memory, torchrl = recorded("memory"), recorded("torchrl")
    header("what", "part", "figure", "aim")
    what = "PPO's peak memory, on 32 envs × 512 steps of 84 × 84 × 3 images and a vector"
    row(what, "`memory`", "{ratio:.2f}× plain PPO's {plain_mib:,.0f} MiB".format(**memory["mixed"]), "1.3×")
    what = "the same on 8 envs × 128 steps of four Atari screens"
    row(what, "`memory`", "{ratio:.2f}× its {plain_mib:,.0f} MiB".format(**memory["frames"]), "")
    what = "`observe` on tensors of 4,096 envs × 24 steps × 48 features"
    row(what, "`many_envs`", f"{recorded('many_envs')['rnd']['ratio']:.2f}× its networks' own time", "1.2×")
    what = "speed against TorchRL's RND, at equal networks and updates, scoring a step of 16 envs at a time"
    row(what, "`torchrl`", f"{torchrl['1']['ratio']:.2f}×", "1×")
    what = "the same, scoring a whole rollout at once"
    row(what, "`torchrl`", f"{torchrl['128']['ratio']:.2f}×", "1×")


def rlexplore() -> None:
    """from peer_cost.py"""
    header("bonus", "ours", "RLeXplore", "our speed", "aim")
    for bonus, each in recorded("rlexplore").items():
        times = f"{each['us']:.1f}", f"{each['peer_us']:.1f}"
        row(f"`{bonus}`", *times, f"{each['ratio']:.2f}×", RLEXPLORE_AIMS.get(bonus, ""))


def growth() -> None:
    """from bonus_cost.py"""
    scoring, (young, old) = recorded("scoring")["vime"], recorded("growth").values()
    header("`vime`", "part of `bonus_cost.py`", "figure")
    what = "scoring a transition in a batch, and by an autograd loop"
    row(what, "`scoring`", "{batched_us:.2f} and {looped_us:.0f} µs".format(**scoring))
    row(
        "peak memory after 100,000 steps, and after 1,000,000",
        "`growth`",
        f"{young['mib']:.0f} and {old['mib']:.0f} MiB",
    )
    row("time a step, likewise", "`growth`", f"{young['us']:.1f} and {old['us']:.1f} µs")


def tenfold() -> None:
    """from scale.py"""
    figures = recorded("tenfold")
    header("bonus", "as usual", "160 envs", "1,280 steps", "170 features")
    for bonus in ("vime", "rnd", "e3b"):
        sizes = [figures[f"{bonus} {size}"] for size in ("usual", "envs", "steps", "features")]
        row(f"`{bonus}`", *("{us:.0f} µs, {mib:.0f} MiB".format(**each) for each in sizes))


def montezuma() -> None:
    """from atari_cost.py"""
    header("bonus", "CPU s", "over plain PPO", "peak MiB")
    for arm, each in recorded("montezuma").items():
        row(arm, f"{each['seconds']:.0f}", f"{each['added']:.0%}" if each["added"] else "", f"{each['mib']:,.0f}")


def task_speed() -> None:
    """from study_speed.py"""
    header("task", "`-v0`", "`-v1`, an env at a time", "`-v1`'s vector form")
    for task, speeds in recorded("task_speed").items():
        row(TASK_NAMES.get(task, task), *(f"{round(speed, -2):,.0f}" for speed in speeds.values()))


def thompson() -> None:
    """from thompson_cost.py"""
    header("network", "plain DQN", "posterior", "times plain DQN's CPU")
    for network, part in (("64 × 64", "gradient_step"), ("Atari", "atari")):
        for arm, each in recorded(part).items():
            row(network, f"{each['plain_ms']:.3g} ms", arm, f"{each['ratio']:.2f}")


def imagining() -> None:
    """from model_quality.py"""
    speeds = recorded("imagining")["ensemble"]
    header("particles", "imagined steps a second")
    row(1, f"{speeds['one']:,.0f}")
    row(256, f"{speeds['many']:,.0f}")


def start_up() -> None:
    """from scale.py"""
    print(
        f"`explore-plugins --help` answers in {recorded('start_up')['--help']['seconds']:.2f} s (`scale.py start_up`)."
    )


if __name__ == "__main__":
    main(ppo, tensors, rlexplore, growth, tenfold, montezuma, task_speed, thompson, imagining, start_up)
