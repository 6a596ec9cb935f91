"""Measure how much a pixel's row predicts its class, as the HANet paper does."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypedDict

import numpy as np
from mmengine.config import Config
from mmengine.dataset import BaseDataset
from mmengine.registry import init_default_scope
from mmseg.registry import DATASETS

from ..config.loading import require_keys
from ..datasets.traversal import iter_leaf_datasets
from ..datasets.upstream_adapter import adapt_dataloader_config
from ..datasets.validation.class_statistics import map_masks
from ..errors import InputError
from ..structures.metadata import get_class_metadata

MAX_REGION_COUNT = 32
_BINS_PER_REGION = 16
# Height is informative if its mutual information with the class exceeds both this
# fraction of the class entropy and this multiple of the width's mutual information.
_MIN_ENTROPY_FRACTION, _MIN_RATIO_TO_WIDTH = 0.1, 2


class AxisReport(TypedDict):
    """Class statistics in equal regions along one axis. Entropies are in nats."""

    #: The class fractions of each region.
    shares: list[list[float]]
    entropies: list[float]
    #: The unweighted mean over the regions that have labeled pixels.
    mean_entropy: float
    #: The mutual information of region and class.
    information: float
    #: The class fractions in 16 bins per region.
    profile: list[list[float]]


class HeightReport(TypedDict):
    """The content of `height.json`."""

    classes: list[str]
    images: int
    #: The class fractions of all labeled pixels, and their entropy.
    shares: list[float]
    entropy: float
    by_height: AxisReport
    by_width: AxisReport
    #: A heuristic for whether height gates are likely to help.
    height_is_telling: bool


class HeightAnalysis(NamedTuple):
    report: HeightReport
    #: The RGB color of each of the report's classes.
    palette: Sequence[Sequence[int]]


def _count_by_position(
    mask: np.ndarray, class_count: int, bin_count: int
) -> np.ndarray:
    """Count the pixels of (H, W) `mask`, as (axis, `bin_count`, `class_count`)."""
    # One extra class collects the ignored pixels.
    class_ids = np.minimum(mask.astype(np.int32), class_count)
    histograms = []
    for lines in (class_ids, class_ids.T):
        bin_indices = (2 * np.arange(len(lines)) + 1) * bin_count // (2 * len(lines))
        cells = lines + bin_indices[:, None] * (class_count + 1)
        cell_count = bin_count * (class_count + 1)
        histograms.append(np.bincount(cells.ravel('K'), minlength=cell_count))
    return np.reshape(histograms, (2, bin_count, -1))[..., :class_count]


def _normalize_counts(counts: np.ndarray) -> np.ndarray:
    fractions: np.ndarray = counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    return fractions


def _compute_entropy(counts: np.ndarray) -> np.ndarray:
    """Return the entropy in nats, over the last axis of `counts`."""
    fractions = _normalize_counts(counts)
    surprisals = np.log(1 / np.where(fractions > 0, fractions, 1))
    return np.asarray((fractions * surprisals).sum(axis=-1))


def _summarize_axis(counts: np.ndarray, region_count: int) -> AxisReport:
    region_counts = counts.reshape(region_count, -1, counts.shape[-1]).sum(axis=1)
    entropies, pixel_counts = _compute_entropy(region_counts), region_counts.sum(axis=1)
    conditional_entropy = entropies @ _normalize_counts(pixel_counts)
    information = _compute_entropy(counts.sum(axis=0)) - conditional_entropy
    return AxisReport(
        shares=_normalize_counts(region_counts).tolist(),
        entropies=entropies.tolist(),
        mean_entropy=float(entropies[pixel_counts > 0].mean()),
        information=max(float(information), 0.0),
        profile=_normalize_counts(counts).tolist(),
    )


def compute_height_entropy(dataset: BaseDataset, region_count: int = 3) -> HeightReport:
    """Compute class statistics in `region_count` horizontal and vertical bands."""
    if not 2 <= region_count <= MAX_REGION_COUNT:
        raise InputError(
            f'The region count must be in [2, {MAX_REGION_COUNT}], got {region_count}.'
        )
    classes = list(dataset.metainfo['classes'])
    bin_count = region_count * _BINS_PER_REGION
    count_pixels = partial(
        _count_by_position, class_count=len(classes), bin_count=bin_count
    )
    cache_key = f'{len(classes)} classes in {bin_count} bins'
    counts = np.zeros((2, bin_count, len(classes)), np.int64)
    for leaf_dataset in iter_leaf_datasets(dataset):
        for mask_counts in map_masks(leaf_dataset, cache_key, count_pixels):
            counts += mask_counts
    if not counts.any():
        raise InputError('The dataset has no labeled pixels. Check its masks.')
    class_counts = counts[0].sum(axis=0)
    entropy = float(_compute_entropy(class_counts))
    by_height, by_width = (_summarize_axis(axis, region_count) for axis in counts)
    threshold = max(
        _MIN_ENTROPY_FRACTION * entropy, _MIN_RATIO_TO_WIDTH * by_width['information']
    )
    return HeightReport(
        classes=classes,
        images=len(dataset),
        shares=_normalize_counts(class_counts).tolist(),
        entropy=entropy,
        by_height=by_height,
        by_width=by_width,
        height_is_telling=by_height['information'] > threshold,
    )


def analyze_height(
    cfg: Config, split: str = 'train', region_count: int = 3
) -> HeightAnalysis:
    """Run `compute_height_entropy` on the 'train', 'val' or 'test' `split` of `cfg`."""
    key = f'{split}_dataloader'
    require_keys(cfg, 'the analysis', key)
    init_default_scope('mmseg')
    dataloader_cfg = cfg[key]
    if cfg.get('check_data', True):
        dataloader_cfg = adapt_dataloader_config(dataloader_cfg)
    dataset = DATASETS.build(dataloader_cfg['dataset'])
    report = compute_height_entropy(dataset, region_count)
    class_count = len(report['classes'])
    # For a single class, the metadata starts with an implicit background.
    palette = get_class_metadata(dataset.metainfo, class_count).palette[-class_count:]
    return HeightAnalysis(report, palette)
