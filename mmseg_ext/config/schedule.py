"""Rescale scheduler configs to another iteration count."""

from collections.abc import Sequence

from .traversal import MutableSection, Section


def rescale_schedulers(
    schedulers: Sequence[Section], old_max_iters: int, new_max_iters: int
) -> list[MutableSection]:
    """Rescale iteration-based `schedulers` from `old_max_iters` to `new_max_iters`."""

    def scale_iteration(iteration: int) -> int:
        return round(iteration * new_max_iters / old_max_iters)

    rescaled = []
    for scheduler in map(dict, schedulers):
        if not scheduler.get('by_epoch', True):
            for key in scheduler.keys() & {'begin', 'end'}:
                scheduler[key] = scale_iteration(scheduler[key])
            for key in scheduler.keys() & {'T_max', 'step_size', 'total_steps'}:
                scheduler[key] = max(scale_iteration(scheduler[key]), 1)
            for key in scheduler.keys() & {'milestones', 'periods'}:
                scheduler[key] = [max(scale_iteration(i), 1) for i in scheduler[key]]
            # A one-step warm-up would lower the learning rate and never restore it.
            if 'end' in scheduler and scheduler['end'] - scheduler.get('begin', 0) < 2:
                continue
        rescaled.append(scheduler)
    return rescaled
