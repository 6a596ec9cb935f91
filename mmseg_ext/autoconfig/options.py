"""The options of `mmseg-ext init`."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..packaged import list_shipped_models
from ..structures.scale import SCALE_MODES
from .hyperparameters import BUDGETS, MODEL_CONFIGS

#: The valid values of each option that has a fixed set.
OPTION_CHOICES: dict[str, Collection[str]] = dict(
    palette=('indices', 'colours'),
    scale=SCALE_MODES,
    model=tuple(MODEL_CONFIGS),
    device=tuple(BUDGETS),
)
_INPUT_PATHS = ('images', 'masks', 'val_images', 'val_masks', 'val_list', 'train_list')
_MIN_SHORT_SIDE = 32


@dataclass(frozen=True, kw_only=True)
class InitOptions:
    """The inputs of `create_plan`. An option that is None is derived from the files.

    Each field is the flag of the same name, and error messages use the flag's
    spelling: `val_share` is `--val-share`. The exception is `start_from`, for `--from`.

    Attributes:
        images, masks: Directories, or patterns such as 'DIR/*/NAME'.
        out: The config file to create. The split lists are created next to it.
        image_suffix, mask_prefix, mask_suffix: The affixes that pair the file names.
        classes: The class names, in label order.
        values: The mask value or hex color of each class. '1+2' merges two labels.
        ignore: The labels of unlabeled pixels, or 'others'.
        palette: Whether the labels of palette masks are 'indices' or 'colours'.
        image_max_value: The maximum pixel value of 16-bit images.
        val_share, seed: The fraction of samples to hold out, and the seed of the split.
        val_images, val_masks: The directories of an existing val split.
        val_list, train_list: Files that list the sample names of a split.
        scale, short_side: The scale policy, and the working resolution for 'resize'.
        model: A key of `MODEL_CONFIGS`.
        start_from: The checkpoint or shipped model that provides the initial weights.
        device: 'cpu' or 'gpu', for which the schedule is sized.
    """

    images: Path
    masks: Path
    out: Path
    image_suffix: str | None = None
    mask_prefix: str | None = None
    mask_suffix: str | None = None
    classes: Sequence[str] | None = None
    values: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    palette: str | None = None
    image_max_value: int | None = None
    val_share: float = 0.2
    seed: int = 0
    val_images: Path | None = None
    val_masks: Path | None = None
    val_list: Path | None = None
    train_list: Path | None = None
    scale: str | None = None
    short_side: int | None = None
    model: str | None = None
    start_from: Path | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        self._normalize_paths()
        self._validate_values()

    @property
    def split_lists(self) -> dict[str, Path]:
        """The specified list files, by split."""
        paths = dict(train=self.train_list, val=self.val_list)
        return {split: path for split, path in paths.items() if path}

    def _normalize_paths(self) -> None:
        """Make the input paths absolute, so that the config works in any directory."""
        object.__setattr__(self, 'out', Path(self.out).expanduser())
        for name in (*_INPUT_PATHS, 'start_from'):
            path = getattr(self, name)
            is_model_name = name == 'start_from' and str(path) in list_shipped_models()
            if path is not None and not is_model_name:
                absolute_path = Path(os.path.abspath(os.path.expanduser(path)))
                object.__setattr__(self, name, absolute_path)

    def _validate_values(self) -> None:
        for name, choices in OPTION_CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(
                    f'--{name} must be one of {", ".join(choices)}, got {value!r}.'
                )
        if self.out.suffix != '.py':
            raise InputError(f'--out must end in .py, got {self.out}.')
        if bool(self.val_images) != bool(self.val_masks):
            raise InputError('--val-images and --val-masks must be specified together.')
        if self.val_images and self.split_lists:
            raise InputError(
                '--val-images cannot be combined with --val-list or --train-list. '
                'Specify the split either as directories or as lists.'
            )
        if not 0 < self.val_share < 1:
            raise InputError(f'--val-share must be in (0, 1), got {self.val_share}.')
        if self.short_side is not None and (
            self.scale == 'tile' or self.short_side < _MIN_SHORT_SIDE
        ):
            raise InputError(
                f'--short-side must be at least {_MIN_SHORT_SIDE} and requires --scale '
                f'resize, got {self.short_side} with {self.scale or "resize"}.'
            )
