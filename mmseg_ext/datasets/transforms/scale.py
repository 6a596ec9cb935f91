"""Apply a scale policy in a pipeline, and keep test padding out of predictions."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, Pad, RandomFlip, Resize, TestTimeAug
from mmseg.datasets import LoadAnnotations, PackSegInputs
from mmseg.datasets.transforms.transforms import Resize as SegResize
from mmseg.registry import TRANSFORMS

from ...config.inference import is_resize
from ...errors import InputError
from ...structures.scale import FixedResize, ScalePolicy, Size, parse_resize_rule
from .loading import MaskReader

#: The sample key of the (height, width) fractions that are not padding.
CONTENT_KEY = 'content_fraction'


@TRANSFORMS.register_module()
class InputScale(BaseTransform):
    """Resize an image to the working resolution, without aliasing.

    Masks that are already loaded are resized too.

    Args:
        rule: The arguments of `ScalePolicy` or of `FixedResize`.
    """

    def __init__(self, **rule: Any) -> None:
        self.rule = parse_resize_rule(rule)

    def resize_image(self, image: np.ndarray) -> np.ndarray:
        """Resize `image` (H, W, C) by area averaging, then bilinearly."""
        area_size, size = self.rule.plan_resize(image.shape[:2])
        for target, method in ((area_size, cv2.INTER_AREA), (size, cv2.INTER_LINEAR)):
            if target != image.shape[:2]:
                image = cv2.resize(image, target[::-1], interpolation=method)
        return image

    def resize_mask(self, mask: np.ndarray) -> np.ndarray:
        """Resize `mask` (H, W) by nearest-neighbor sampling."""
        size = self.rule.plan_resize(mask.shape[:2]).size
        if size == mask.shape[:2]:
            return mask
        return cv2.resize(mask, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        old_height, old_width = results['img'].shape[:2]
        results['img'] = self.resize_image(results['img'])
        results['img_shape'] = height, width = results['img'].shape[:2]
        if mask_keys := results.get('seg_fields'):
            # A prediction is restored to ori_shape, and must match the masks.
            results['ori_shape'] = height, width
            results.update({key: self.resize_mask(results[key]) for key in mask_keys})
        else:
            results['scale_factor'] = width / old_width, height / old_height
        return results

    def __repr__(self) -> str:
        return f'InputScale({self.rule.to_config()})'


class ImagePad(BaseTransform):
    """Apply `pad` to the image alone, and record the fraction that is not padding."""

    def __init__(self, pad: Pad) -> None:
        self.pad = pad

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        content = np.multiply(results['img'].shape[:2], results.get(CONTENT_KEY, 1))
        results['img'] = self.pad(dict(img=results['img']))['img']
        results['img_shape'] = results['img'].shape[:2]
        # A fraction stays valid through a later resize.
        results[CONTENT_KEY] = tuple((content / results['img_shape']).tolist())
        return results


def get_content_size(size: Sequence[int], metainfo: Mapping[str, Any]) -> Size:
    """Return the unpadded (height, width) of a transformed image of `size`."""
    rows, columns = metainfo.get(CONTENT_KEY, (1, 1))
    return max(round(size[0] * rows), 1), max(round(size[1] * columns), 1)


def insert_training_scale(
    transforms: list[BaseTransform], policy: ScalePolicy | None
) -> None:
    """Insert `policy` after the image reader, and after a mask reader next to it."""
    if policy and policy.mode == 'resize' and transforms:
        index = 2 if _has_mask_reader(transforms[1:2]) else 1
        transforms.insert(index, InputScale(**policy.to_config()))


def insert_test_scale(
    transforms: list[BaseTransform], policy: ScalePolicy | None
) -> None:
    """Apply `policy` to the image alone, unless the pipeline already resizes."""
    if policy and policy.mode == 'resize' and not any(map(is_resize, transforms)):
        transforms.insert(1, InputScale(**policy.to_config()))


def move_scale_before_masks(
    transforms: list[BaseTransform], policy: ScalePolicy | None
) -> None:
    """Redo `insert_training_scale` for testing, which scores full-size masks."""
    if policy:
        transforms[:] = [t for t in transforms if getattr(t, 'rule', None) != policy]
        insert_test_scale(transforms, policy)


def adapt_test_transforms(transforms: list[BaseTransform]) -> None:
    """Replace, in place, the transforms that would distort a prediction."""
    for steps in _iter_transform_lists(transforms):
        for index, step in enumerate(steps):
            if isinstance(step, Pad):
                if any(isinstance(s, RandomFlip | TestTimeAug) for s in steps[index:]):
                    raise InputError(
                        "The test pipeline flips the image after 'Pad'. Move 'Pad' "
                        'after the flip.'
                    )
                steps[index] = ImagePad(step)
            elif isinstance(step, PackSegInputs):
                step.meta_keys = (*step.meta_keys, CONTENT_KEY)
            elif _is_bilinear_resize(step) and not _has_mask_reader(steps[:index]):
                rule = FixedResize(step.scale, step.keep_ratio)
                steps[index] = InputScale(**rule.to_config())


def _is_bilinear_resize(step: BaseTransform) -> bool:
    return (
        type(step) in (Resize, SegResize)
        and bool(step.scale)
        and (step.backend, step.interpolation) == ('cv2', 'bilinear')
    )


def _has_mask_reader(steps: Sequence[BaseTransform]) -> bool:
    return any(isinstance(step, MaskReader | LoadAnnotations) for step in steps)


def _iter_transform_lists(
    transforms: list[BaseTransform],
) -> Iterator[list[BaseTransform]]:
    yield transforms
    for step in transforms:
        if isinstance(step, TestTimeAug):
            yield from (view.transforms for view in step.subroutines)
