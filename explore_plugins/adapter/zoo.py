"""RL Zoo builds its evaluation envs with the training env's wrappers, and tells them nothing."""

import inspect


def is_for_evaluation() -> bool:
    """Whether the Zoo is building an env for ``enjoy``, or for evaluation during training. The call stack tells."""
    frame = inspect.currentframe()
    while frame is not None:
        in_zoo = frame.f_globals.get("__name__", "").startswith("rl_zoo3.")
        if in_zoo and (frame.f_code.co_name == "create_test_env" or frame.f_locals.get("eval_env") is True):
            return True
        frame = frame.f_back
    return False
