"""A distance that need not be the same both ways."""

import torch


def quasimetric(start: torch.Tensor, end: torch.Tensor) -> torch.Tensor:
    """The distance from each start to each end, as (..., m, n). It obeys the triangle inequality.

    With u and v as the features' halves, it is max relu(u(x) − u(y)) + ‖v(x) − v(y)‖ (Liu et al. 2023).

    :param start: features, (..., m, dim)
    :param end: features, (..., n, dim)
    """
    half = start.shape[-1] // 2
    both_ways = torch.cdist(start[..., half:], end[..., half:], compute_mode="donot_use_mm_for_euclid_dist")
    if not half:
        return both_ways
    with torch.no_grad():  # only the largest difference has a gradient, so the others need not be kept
        largest = (start[..., None, :half] - end[..., None, :, :half]).argmax(-1)
    one_way = start.gather(-1, largest) - end.gather(-1, largest.mT).mT
    return one_way.relu() + both_ways
