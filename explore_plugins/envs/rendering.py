"""Scripts often pass ``render_mode=None``, so a task that draws nothing takes that."""


def refuse_to_render(render_mode: str | None) -> None:
    if render_mode is not None:  # SB3 asks for "rgb_array", and after a TypeError makes the env without it
        raise TypeError(f"this task does not render, so render_mode must be None, not {render_mode!r}")
