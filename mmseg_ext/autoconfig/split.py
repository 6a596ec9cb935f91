"""Assign samples to the train and val splits."""

import hashlib
import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..datasets.validation.similarity import compute_distances
from ..errors import InputError
from .grouping import (
    Grouping,
    SampleSummary,
    get_frame_order,
    group_samples,
    label_components,
    link_equal_keys,
    order_frames,
)

TRAIN, VAL, EXCLUDED = 'train', 'val', 'excluded'
_MIN_DIRECTORY_COUNT = 3
#: The relative deviation from the requested val size that needs no correction.
_SIZE_TOLERANCE = 0.2
#: A split below this fraction of its requested size is too small to use.
_MIN_SIZE_RATIO = 0.25
_MAX_GAP_FRACTION = 0.1


class SplitResult(NamedTuple):
    """The result of `split_samples`."""

    #: TRAIN, VAL or EXCLUDED for each sample name.
    assignments: dict[str, str]
    #: A description of the strategy, for the summary.
    description: str


class _Splitter:
    """Splits samples in frame order. '' marks a sample that is not assigned yet."""

    def __init__(
        self,
        samples: Sequence[SampleSummary],
        pinned: Sequence[str],
        val_fraction: float,
        seed: int,
    ) -> None:
        self.pinned, self.val_fraction = np.array(pinned, 'U8'), val_fraction
        self.pixel_counts = np.stack([sample.pixel_counts for sample in samples])
        self.keys = [f'{seed} {sample.digest}' for sample in samples]
        self.target_size = val_fraction * len(samples)

    def assign_groups(self, labels: np.ndarray) -> np.ndarray:
        """Assign entire groups. A group with a pinned sample follows that sample."""
        splits, unpinned_groups = self.pinned.copy(), []
        order = np.argsort(labels, kind='stable')
        for group in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
            pinned = group[np.isin(splits[group], (TRAIN, VAL))]
            unassigned = group[splits[group] == '']
            if len(pinned):
                preceding = (np.searchsorted(pinned, unassigned) - 1).clip(0)
                splits[unassigned] = splits[pinned[preceding]]
            elif len(unassigned):
                unpinned_groups.append((self._hash_group(group), unassigned))
        unpinned_groups.sort(key=lambda item: item[0])
        for hash_value, group in unpinned_groups:
            splits[group] = VAL if hash_value < self.val_fraction else TRAIN
        groups = [group for _, group in unpinned_groups]
        self._correct_size(splits, groups)
        self._cover_classes(splits, groups)
        return splits

    def _hash_group(self, group: np.ndarray) -> float:
        """Return a number in [0, 1) that depends on the group's content alone."""
        key = min(self.keys[index] for index in group)
        return int(hashlib.sha256(key.encode()).hexdigest()[:12], 16) / 16**12

    def _correct_size(self, splits: np.ndarray, groups: list[np.ndarray]) -> None:
        """Move the groups nearest to the threshold until val has about its size."""
        size = int(np.count_nonzero(splits == VAL))
        total = np.count_nonzero(splits != EXCLUDED)
        tolerance = _SIZE_TOLERANCE * min(self.target_size, total - self.target_size)

        def compute_error(val_size: int, *, allow_empty: bool) -> tuple[bool, float]:
            is_invalid = val_size in (0, total) and not allow_empty
            return is_invalid, max(abs(val_size - self.target_size), tolerance)

        moves = [(g, TRAIN, -1) for g in groups[::-1]] + [(g, VAL, 1) for g in groups]
        # The first pass may empty a split or only change the sign of the error, so that
        # smaller groups can replace a large one.
        for is_better, allow_empty in ((operator.le, True), (operator.lt, False)):
            for group, split, sign in moves:
                new_size = size + sign * len(group)
                error, new_error = (
                    compute_error(s, allow_empty=allow_empty) for s in (size, new_size)
                )
                if error == (False, tolerance):
                    return
                if splits[group[0]] != split and is_better(new_error, error):
                    splits[group], size = split, new_size

    def _cover_classes(self, splits: np.ndarray, groups: list[np.ndarray]) -> None:
        """Exchange groups so that each class is in train, and if possible in val."""
        has_class = self.pixel_counts > 0
        for split, other in ((TRAIN, VAL), (VAL, TRAIN)):
            for class_id in np.flatnonzero(~has_class[splits == split].any(0)):
                if has_class[splits == split, class_id].any():
                    continue
                incoming_groups = [
                    group
                    for group in groups
                    if splits[group[0]] == other and has_class[group, class_id].any()
                ]
                outgoing_groups = [
                    group for group in groups if splits[group[0]] == split
                ]
                candidates = [
                    _exchange_groups(splits, incoming, outgoing, split, other)
                    for incoming in sorted(incoming_groups, key=len)[:8]
                    for outgoing in (*outgoing_groups[:8], incoming[:0])
                ]
                splits[:] = min([splits, *candidates], key=self.compute_cost)

    def compute_cost(self, splits: np.ndarray) -> tuple[bool, int, int, float]:
        """Return (is too small, classes missing in train, in val, size error)."""
        is_train, is_val = splits == TRAIN, splits == VAL
        is_too_small = (
            is_val.mean() < _MIN_SIZE_RATIO * self.val_fraction
            or is_train.mean() < _MIN_SIZE_RATIO * (1 - self.val_fraction)
        )
        present = self.pixel_counts.any(0)
        train_missing, val_missing = (
            int(np.sum(present & ~self.pixel_counts[selected].any(0)))
            for selected in (is_train, is_val)
        )
        size_error = abs(is_val.sum() - self.target_size)
        return bool(is_too_small), train_missing, val_missing, size_error

    def split_largest_group(self, grouping: Grouping) -> np.ndarray:
        """Hold out the end of the largest group, after a gap of excluded frames."""
        group = np.flatnonzero(grouping.groups == np.bincount(grouping.groups).argmax())
        group = group[order_frames(grouping.features[group])]
        val_size = int(np.clip(round(self.target_size), 1, len(group) - 1))
        # The largest step near the requested size may be a shot boundary.
        margin = int(_SIZE_TOLERANCE * min(val_size, len(group) - val_size))
        boundaries = len(group) - val_size + np.arange(-margin, margin + 1)
        steps = np.column_stack([group[boundaries - 1], group[boundaries]])
        boundary = boundaries[compute_distances(grouping.features, steps).argmax()]
        splits = np.full(len(self.pinned), TRAIN, 'U8')
        splits[group[boundary:]] = VAL
        gap = group[max(boundary - int(_MAX_GAP_FRACTION * len(group)), 1) : boundary]
        pairs = np.column_stack([gap, np.full(len(gap), group[boundary])])
        distances = compute_distances(grouping.features, pairs)
        splits[gap[distances < 2 * grouping.similar_distance]] = EXCLUDED
        return splits


def _exchange_groups(
    splits: np.ndarray,
    incoming: np.ndarray,
    outgoing: np.ndarray,
    split: str,
    other: str,
) -> np.ndarray:
    result = splits.copy()
    result[incoming], result[outgoing] = split, other
    return result


def split_samples(
    samples: Mapping[str, SampleSummary],
    val_fraction: float,
    seed: int,
    pinned: Mapping[str, str],
) -> SplitResult:
    """Hold out about `val_fraction` of `samples`, without dividing a group.

    Args:
        pinned: The assignments of an earlier run, by sample name, which are kept.
    """
    names = sorted(samples, key=get_frame_order)
    ordered = [samples[name] for name in names]
    if len({sample.digest for sample in ordered}) < 2:
        raise InputError(
            'A split requires at least 2 distinct images, got 1. Add more images.'
        )
    grouping = group_samples(names, ordered)
    splitter = _Splitter(
        ordered, [pinned.get(n, '') for n in names], val_fraction, seed
    )
    splits, description = _choose_strategy(splitter, names, grouping)
    _separate_duplicates(splits, splitter.pinned != '', grouping.duplicates)
    if not {TRAIN, VAL} <= {*splits}:
        raise InputError(
            'Train or val would be empty: the images are duplicates of each other, or '
            'all belong to one split of an earlier init. Add distinct images, or pass '
            'another --seed for a new split.'
        )
    description += f', with --seed {seed}'
    if pinned:
        description += f'; {len(pinned)} keep their split from an earlier init'
    if excluded_count := np.count_nonzero(splits == EXCLUDED):
        description += f'; {excluded_count} that resemble both splits are excluded'
    return SplitResult(dict(zip(names, splits.tolist(), strict=True)), description)


def _choose_strategy(
    splitter: _Splitter, names: Sequence[str], grouping: Grouping
) -> tuple[np.ndarray, str]:
    """Split by the coarsest unit that gives two usable splits."""
    # A subdirectory is often one patient or one scene.
    directories = [name.rpartition('/')[0] for name in names]
    links = [link_equal_keys(directories), link_equal_keys(grouping.groups.tolist())]
    scenes = label_components(len(names), links)
    if scenes.max() + 1 >= _MIN_DIRECTORY_COUNT:
        splits = splitter.assign_groups(scenes)
        if not any(splitter.compute_cost(splits)[:3]):
            return splits, 'by subdirectory'
    splits = splitter.assign_groups(grouping.groups)
    if splitter.compute_cost(splits)[0] and not any(splitter.pinned):
        return (
            splitter.split_largest_group(grouping),
            'by holding out the end of the one sequence that has most of the images',
        )
    group_count = grouping.groups.max() + 1
    if group_count == len(names):
        return splits, 'at random'
    return splits, f'by {group_count} groups of near duplicates, frames or pages'


def _separate_duplicates(
    splits: np.ndarray, is_pinned: np.ndarray, duplicates: np.ndarray
) -> None:
    """Give all copies of an image the split of its pinned or training copy."""
    copies = defaultdict(list)
    for index in np.flatnonzero(np.bincount(duplicates)[duplicates] > 1):
        if splits[index] != EXCLUDED:
            copies[duplicates[index]].append(index)
    for indices in copies.values():
        split = splits[min(indices, key=lambda i: (~is_pinned[i], splits[i] != TRAIN))]
        for index in indices:
            if splits[index] != split:
                splits[index] = EXCLUDED if is_pinned[index] else split
