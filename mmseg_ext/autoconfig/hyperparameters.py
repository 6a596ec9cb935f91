"""Choose the model, crop size and schedule for a dataset."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..checkpoints.format import get_state_dict
from ..checkpoints.model_loading import build_model
from ..checkpoints.reader import read_checkpoint
from ..checkpoints.validation import compare_state_dicts, find_geometry_changes
from ..config.loading import read_config_file
from ..datasets.validation.report import ValidationReport
from ..errors import InputError
from ..models.introspection import is_classifier
from ..structures.scale import ScalePolicy

#: The base config of each `--model`.
MODEL_CONFIGS = {
    'cenet': 'cenet/cenet-ram-am_1xb10-20k_camvid-360x480.py',
    'enet': 'enet/enet_1xb10-20k_camvid-360x480.py',
    'cenet-hanet': 'hanet/hanet_cenet-ram-am_1xb10-20k_camvid-360x480.py',
    'dcf-deeplab': 'dcf_deeplab/dcf-deeplab_1xb10-4k_camvid-360x480.py',
    'dcf-deeplab-hanet': 'hanet/hanet_dcf-deeplab_1xb10-4k_camvid-360x480.py',
}
_CLASS_WEIGHT_OFFSET = 1.1
#: In a rotation-invariant dataset, each class has this fraction in the upper half.
_MIN_UPPER_FRACTION, _MAX_UPPER_FRACTION = 0.35, 0.65
_RARE_CLASS_FRACTION = 0.05


class TrainingBudget(NamedTuple):
    """The limits on a training run for one device type."""

    batch_size: int
    #: The crop size as a fraction of the image's shorter edge.
    crop_fraction: float
    max_crop_size: int
    #: The target number of times that each pixel is sampled.
    epoch_count: int
    iteration_range: tuple[int, int]
    worker_count: int
    #: Whether the run is long enough to benefit from dropout.
    use_dropout: bool
    #: The shorter edge length at which a crop covers enough of a photo.
    short_side: int


BUDGETS = dict(
    # On a CPU, data loader workers would compete with the model for cores.
    cpu=TrainingBudget(6, 0.55, 256, 100, (400, 3000), 0, False, 360),
    gpu=TrainingBudget(10, 1.0, 512, 300, (2000, 40000), 4, True, 720),
)


class Hyperparameters(NamedTuple):
    """The training settings that depend on the dataset."""

    budget: TrainingBudget
    crop_size: int
    iteration_count: int
    #: The offset of `ClassWeightHook`, or None for unweighted classes.
    class_weight_offset: float | None
    #: Whether crops are randomly rotated and flipped, as `any_way_up`.
    use_rotation: bool


def choose_hyperparameters(
    image_sizes: np.ndarray,
    report: ValidationReport,
    class_count: int,
    device: str,
    model: str,
    scale_policy: ScalePolicy,
) -> Hyperparameters:
    """Choose the settings for the train split that `report` describes.

    Args:
        image_sizes: The height and width of each training image, with shape (N, 2).
        device: A key of `BUDGETS`.
        model: A key of `MODEL_CONFIGS`.
    """
    budget = BUDGETS[device]
    sizes = np.array([scale_policy.plan_resize(s).size for s in image_sizes.tolist()])
    crop_size = _choose_crop_size(float(np.median(sizes.min(axis=1))), budget, model)
    iteration_count = _choose_iteration_count(
        int(sizes.prod(axis=1).sum()), crop_size, device
    )

    class_ids = [i for i in range(class_count) if report.pixel_counts[i]]
    pixel_counts = np.array([report.pixel_counts[i] for i in class_ids])
    has_rare_class = pixel_counts.min() < _RARE_CLASS_FRACTION * pixel_counts.sum()
    # Dice alone balances two classes. Additional weights would widen thin objects.
    offset = None if has_rare_class and class_count == 2 else _CLASS_WEIGHT_OFFSET
    use_rotation = 'hanet' not in model and all(
        _MIN_UPPER_FRACTION
        < report.upper_pixel_counts[class_id] / report.pixel_counts[class_id]
        < _MAX_UPPER_FRACTION
        for class_id in class_ids
    )
    return Hyperparameters(budget, crop_size, iteration_count, offset, use_rotation)


def _choose_crop_size(short_side: float, budget: TrainingBudget, model: str) -> int:
    # In a smaller crop, DCF-DeepLab's largest dilation reads only padding.
    min_size = 320 if model.startswith('dcf') else 128
    size = max(min(budget.crop_fraction * short_side, budget.max_crop_size), min_size)
    return max(round(min(size, short_side) / 32), 1) * 32


def _choose_iteration_count(pixel_count: int, crop_size: int, device: str) -> int:
    budget = BUDGETS[device]
    epoch_length = pixel_count / (budget.batch_size * crop_size**2)
    minimum, maximum = budget.iteration_range
    if device == 'cpu':
        # Larger crops get fewer iterations, so that a first run takes minutes.
        maximum = round(maximum * min(192 / crop_size, 1) ** 2)
    count = min(max(budget.epoch_count * epoch_length, minimum), maximum)
    return round(count / 100) * 100


def choose_model(requested: str | None, checkpoint_path: Path | None) -> str:
    """Return the key of `MODEL_CONFIGS` to train.

    Args:
        requested: The model to use. Defaults to the checkpoint's, or else to 'cenet'.
        checkpoint_path: Initial weights, which must match except for the classifier.
    """
    if checkpoint_path is None:
        return requested or 'cenet'
    checkpoint = read_checkpoint(checkpoint_path)
    candidates = [requested] if requested else list(MODEL_CONFIGS)
    for name in candidates:
        model = build_model(read_config_file(MODEL_CONFIGS[name]))
        diff = compare_state_dicts(model.state_dict(), get_state_dict(checkpoint))
        differing_keys = (*diff.missing, *diff.unexpected, *diff.mismatched)
        if all(map(is_classifier, differing_keys)) and not find_geometry_changes(
            model, checkpoint
        ):
            return name
    raise InputError(
        f'{checkpoint_path} is not a checkpoint of {" or ".join(candidates)}. Check '
        '--from and --model, or set load_from in a config of the matching model.'
    )
