"""Check the rules of hybrid dilated convolution (HDC; Wang et al., 2018)."""

import math
from collections.abc import Sequence
from typing import TypedDict

from ..errors import InputError

MAX_FIELD_SIZE = 2049
MAX_LAYER_COUNT = 64


class HdcReport(TypedDict):
    """The content of `hdc.json`."""

    dilations: list[int]
    kernel_size: int
    #: The strictly increasing runs of `dilations`, and the M2 of each.
    runs: list[list[int]]
    max_distances: list[int]
    #: Whether every run satisfies each rule, by the rule's name.
    rules: dict[str, bool]
    passes: bool
    #: The edge length of the receptive field.
    field: int
    #: The fraction of the field's pixels that contribute to the output.
    share_read: float
    #: The number of paths from each pixel of one row of the field to the output.
    use_along_a_row: list[int]


def _count_paths(dilations: Sequence[int], kernel_size: int) -> list[int]:
    """Count the paths from each pixel of a row to one output.

    In two dimensions, the count at (y, x) is the product of those at y and at x.
    """
    counts = [1]
    for dilation in dilations:
        next_counts = [0] * (len(counts) + (kernel_size - 1) * dilation)
        for kernel_index in range(kernel_size):
            for index, count in enumerate(counts, kernel_index * dilation):
                next_counts[index] += count
        counts = next_counts
    return counts


def _split_increasing_runs(dilations: Sequence[int]) -> list[list[int]]:
    """Split `dilations` into strictly increasing runs."""
    runs: list[list[int]] = []
    for dilation in dilations:
        if not runs or dilation <= runs[-1][-1]:
            runs.append([])
        runs[-1].append(dilation)
    return runs


def _compute_max_distance(run: Sequence[int]) -> int:
    """Return M2, the largest distance between the pixels that the later layers read."""
    distance = run[-1]
    for dilation in reversed(run[1:-1]):
        distance = max(distance - 2 * dilation, 2 * dilation - distance, dilation)
    return distance


def analyze_dilations(dilations: Sequence[int], kernel_size: int = 3) -> HdcReport:
    """Check sequential convolutions with `dilations` for gridding artifacts."""
    if not 0 < len(dilations) <= MAX_LAYER_COUNT or min(dilations) < 1:
        raise InputError(
            f'dilations must be 1 to {MAX_LAYER_COUNT} positive integers, got '
            f'{list(dilations)}.'
        )
    if kernel_size < 2:
        raise InputError(f'kernel_size must be at least 2, got {kernel_size}.')
    field_size = 1 + (kernel_size - 1) * sum(dilations)
    if field_size > MAX_FIELD_SIZE:
        raise InputError(
            f'dilations must span at most {MAX_FIELD_SIZE} pixels, got {field_size}. '
            'Analyze a shorter list.'
        )
    runs = _split_increasing_runs(dilations)
    distances = [_compute_max_distance(run) for run in runs]
    rules = dict(
        no_common_factor=all(math.gcd(*run) == 1 for run in runs),
        # A single undilated convolution between or after runs leaves no gap.
        sawtooth=all(len(run) > 1 or run == [1] for run in runs),
        max_distance=max(distances) <= kernel_size,
    )
    path_counts = _count_paths(dilations, kernel_size)
    return HdcReport(
        dilations=list(dilations),
        kernel_size=kernel_size,
        runs=runs,
        max_distances=distances,
        rules=rules,
        passes=all(rules.values()),
        field=field_size,
        share_read=(sum(map(bool, path_counts)) / field_size) ** 2,
        use_along_a_row=path_counts,
    )
