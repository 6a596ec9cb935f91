"""The base class of the plugin's datasets."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from mmcv.transforms import Compose, LoadAnnotations
from mmseg.datasets import BaseSegDataset

from ..config.traversal import get_type_name, map_transforms
from ..errors import InputError, raise_issues
from ..io.discovery import FilePattern
from ..io.images import IMAGE_SUFFIXES, MASK_SUFFIXES, MAX_UINT16
from ..io.masks import ClassIds, LabelMapping
from ..structures.scale import ScalePolicy
from .annotations import (
    IGNORE_LABEL,
    MASK_FILES,
    MaskDecoder,
    infer_classes,
)
from .discovery import discover_samples
from .samples import DatasetLayout, SampleIndex
from .transforms.loading import ImageReader, MaskReader, is_default_color_reader
from .transforms.scale import insert_training_scale


class CheckedSegDataset(BaseSegDataset):
    """Images and annotations that are paired by name, with every mismatch reported.

    Pipelines keep the names `LoadImageFromFile` and `LoadAnnotations`, which
    MMSeg's inference APIs require. The dataset substitutes its readers for them.

    Args:
        img_prefix, seg_map_prefix: The text before the sample name in a file name.
        class_ids: The class id of each stored value or color. See `LabelMapping`.
        image_max_value: The full-scale value of 16-bit images, such as 4095.
        require_masks: If False, accept a split with no annotations at all.
        img_subdirectory, seg_map_subdirectory: A path component of every file that
            the sample name omits, such as `images` in `SCENE/images`.
        keep_repeats: If True, a name is a sample each time that `ann_file` lists it.
            Training sets it, so that a list can oversample.
        input_scale: The arguments of `ScalePolicy`. See docs/scale.md.
        annotation_format: A key of `ANNOTATION_READERS`.
        sample_index: Samples to use without discovery. Its issues are not raised.
    """

    IMAGE_SUFFIXES: ClassVar[tuple[str, ...]] = IMAGE_SUFFIXES
    MASK_SUFFIXES: ClassVar[tuple[str, ...]] = MASK_SUFFIXES
    #: The alternative location, relative to `data_root`, of each directory.
    DIRECTORY_ALIASES: ClassVar[dict[str, str]] = {}

    def __init__(
        self,
        img_suffix: str | Sequence[str] | None = None,
        seg_map_suffix: str | Sequence[str] | None = None,
        img_prefix: str = '',
        seg_map_prefix: str = '',
        class_ids: ClassIds | None = None,
        image_max_value: int | None = None,
        pipeline: Sequence[object] = (),
        require_masks: bool = True,
        img_subdirectory: str = '',
        seg_map_subdirectory: str = '',
        keep_repeats: bool = False,
        input_scale: Mapping[str, Any] | None = None,
        annotation_format: str = MASK_FILES,
        sample_index: SampleIndex | None = None,
        lazy_init: bool = False,
        test_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        self.img_prefix, self.seg_map_prefix = img_prefix, seg_map_prefix
        self.img_subdirectory = img_subdirectory
        self.seg_map_subdirectory = seg_map_subdirectory
        self.keep_repeats = keep_repeats
        self.require_masks = require_masks
        self.image_max_value = image_max_value
        self.annotation_format = annotation_format
        self._sample_index = sample_index
        default_mask_suffixes = self.MASK_SUFFIXES if self.has_mask_files else ()
        # The classes, which `test_mode` asserts, may still be unknown.
        super().__init__(
            img_suffix=img_suffix or self.IMAGE_SUFFIXES,
            seg_map_suffix=seg_map_suffix or default_mask_suffixes,
            lazy_init=True,
            **kwargs,
        )
        self.test_mode = test_mode
        self.has_inferred_classes = not self._metainfo.get('classes')
        if self.has_inferred_classes:
            self._metainfo['classes'] = self._read_class_names()
            self._metainfo['palette'] = self._update_palette()
        if image_max_value is not None:
            if not 0 < image_max_value <= MAX_UINT16:
                raise InputError(
                    f'image_max_value must be in [1, 65535], got {image_max_value}.'
                )
            # Checkpoints store the metainfo, and prediction needs this value.
            self._metainfo['image_max_value'] = image_max_value

        self.label_mapping = LabelMapping(self._resolve_class_ids(class_ids))
        decoder = MaskDecoder(annotation_format, self._get_source_classes())
        self.mask_reader = MaskReader(self.label_mapping, decoder)
        self.has_default_image_reader = True
        self.pipeline = Compose(map_transforms(pipeline, self._substitute_reader))
        if class_ids or not self.has_mask_files:
            key = 'class_ids' if class_ids else 'annotation_format'
            _reject_custom_mask_loaders(self.pipeline, key)
        self.input_scale = ScalePolicy.from_config(input_scale)
        insert_training_scale(self.pipeline.transforms, self.input_scale)
        if not lazy_init:
            self.full_init()

    @property
    def has_mask_files(self) -> bool:
        """Whether each `seg_map_path` is an image."""
        return self.annotation_format == MASK_FILES

    @property
    def sample_index(self) -> SampleIndex:
        """The samples. Discovery runs on first access, and raises its issues."""
        if self._sample_index is None:
            index = self.discover_samples()
            raise_issues(index.issues)
            self._sample_index = index
        return self._sample_index

    def discover_samples(self) -> SampleIndex:
        """Return the configured split's samples and issues, changing no state."""
        mask_directory = self.data_prefix.get('seg_map_path')
        layout = DatasetLayout(
            self.locate_path(self.data_prefix.get('img_path') or '.'),
            _create_pattern(self.img_prefix, self.img_suffix, self.img_subdirectory),
            self.locate_path(mask_directory) if mask_directory else None,
            _create_pattern(
                self.seg_map_prefix, self.seg_map_suffix, self.seg_map_subdirectory
            ),
            str(self.data_root),
        )
        return discover_samples(
            layout,
            annotation_format=self.annotation_format,
            list_files=[self.locate_path(self.ann_file)] if self.ann_file else [],
            require_annotations=self.require_masks,
            keep_repeats=self.keep_repeats,
        )

    def load_data_list(self) -> list[dict[str, Any]]:
        index = self.sample_index
        return [
            dict(
                img_path=index.samples[name].image_path,
                seg_map_path=index.samples[name].annotation_path,
                label_map=self.label_map,
                reduce_zero_label=self.reduce_zero_label,
                seg_fields=[],
            )
            for name in index.names
        ]

    def locate_path(self, name: str) -> Path:
        """Return the actual location of the configured path `name`."""
        path, root = Path(name), Path(self.data_root or '')
        for default, alias in self.DIRECTORY_ALIASES.items():
            if not path.exists() and path.is_relative_to(root / default):
                relocated = root / alias / path.relative_to(root / default)
                if relocated.exists():
                    return relocated
        return path

    def record_full_range(self) -> None:
        """Record in the metainfo that the images use all 16 bits, for prediction."""
        self._metainfo.setdefault('image_max_value', MAX_UINT16)

    def get_label_values(self) -> dict[int, int | None]:
        """Map each value in the mask files to a source class. None is ignored."""
        offset = 1 if self.reduce_zero_label else 0
        labels = {offset + i: i for i in range(len(self._get_source_classes()))}
        return {0: None, self.ignore_index: None, **labels}

    def _get_source_classes(self) -> Sequence[str]:
        """Return the annotations' classes, of which `metainfo` may select a subset."""
        return tuple(self.METAINFO.get('classes') or self._metainfo['classes'])

    def _read_class_names(self) -> tuple[str, ...]:
        index = self._sample_index or self.discover_samples()
        paths = [annotation_path for _, annotation_path in index.pairs.values()]
        names = infer_classes(self.annotation_format, paths)
        if not names:
            raise InputError(
                'The dataset has no classes. Set its metainfo=dict(classes=[...]).'
            )
        return names

    def _resolve_class_ids(self, class_ids: ClassIds | None) -> ClassIds:
        """Validate the configured `class_ids`, or derive the default mapping."""
        if self.reduce_zero_label and (class_ids or not self.has_mask_files):
            key = 'class_ids' if class_ids else 'annotation_format'
            raise InputError(
                f'reduce_zero_label must be False when {key} is set, got True.'
            )
        if not class_ids:
            return self._derive_class_ids()
        class_count = len(self._metainfo['classes'])
        for label, class_id in class_ids.items():
            if class_id not in (*range(class_count), self.ignore_index):
                raise InputError(
                    f'class_ids[{label!r}] must be in [0, {class_count - 1}], or '
                    f'{self.ignore_index} to ignore the label, got {class_id!r}.'
                )
        return class_ids

    def _derive_class_ids(self) -> dict[int, int]:
        if self.has_mask_files:
            label_values = self.get_label_values()
        else:
            indices = range(len(self._get_source_classes()))
            label_values = {IGNORE_LABEL: None, **{index: index for index in indices}}
        # MMSeg's label_map selects a subset of the classes, and maps the rest to 255.
        subset = self.label_map or {}
        class_ids = {}
        for value, index in label_values.items():
            class_id = 255 if index is None else subset.get(index, index)
            class_ids[value] = self.ignore_index if class_id == 255 else class_id
        return class_ids

    def _substitute_reader(self, step: object) -> object:
        type_name = get_type_name(step)
        if type_name not in ('LoadAnnotations', 'LoadImageFromFile'):
            return step
        arguments = step if isinstance(step, Mapping) else vars(step)
        if type_name == 'LoadAnnotations':
            if arguments.get('reduce_zero_label') not in (None, self.reduce_zero_label):
                raise InputError(
                    'Set reduce_zero_label on the dataset, not on LoadAnnotations.'
                )
            return self.mask_reader
        options = {k: v for k, v in arguments.items() if k not in ('type', '_scope_')}
        reader = ImageReader(self.image_max_value, **options)
        self.has_default_image_reader = is_default_color_reader(reader)
        return reader


def _reject_custom_mask_loaders(pipeline: Compose, config_key: str) -> None:
    for transform in pipeline.transforms:
        if isinstance(transform, LoadAnnotations):
            raise InputError(
                f'The pipeline loads masks with {get_type_name(transform)}, which '
                f"ignores {config_key}. Use type='LoadAnnotations', or remove "
                f'{config_key}.'
            )


def _create_pattern(
    prefix: str, suffixes: str | Sequence[str], subdirectory: str
) -> FilePattern:
    suffixes = [suffixes] if isinstance(suffixes, str) else suffixes
    return FilePattern(prefix, tuple(suffixes), subdirectory)
