"""The CamVid dataset."""

from typing import ClassVar

from mmseg.registry import DATASETS

from .base import CheckedSegDataset

COLORS = {
    'sky': [128, 128, 128],
    'building': [128, 0, 0],
    'pole': [192, 192, 128],
    'road': [128, 64, 128],
    'pavement': [60, 40, 222],
    'tree': [128, 128, 0],
    'sign': [192, 128, 128],
    'fence': [64, 64, 128],
    'car': [64, 0, 128],
    'pedestrian': [64, 64, 0],
    'bicyclist': [0, 128, 192],
}
VOID = 11


@DATASETS.register_module()
class CamVidDataset(CheckedSegDataset):
    """CamVid's 11 classes in SegNet's layout: `train/`, `trainannot/` and so on."""

    METAINFO: ClassVar[dict[str, object]] = dict(
        classes=tuple(COLORS), palette=list(COLORS.values())
    )

    def get_label_values(self) -> dict[int, int | None]:
        return {**super().get_label_values(), VOID: None}
