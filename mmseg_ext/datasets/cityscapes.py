"""The Cityscapes dataset."""

from typing import ClassVar

from mmseg.datasets import CityscapesDataset
from mmseg.registry import DATASETS

from .base import CheckedSegDataset

#: The labelId of each of the 19 classes that the benchmark scores.
LABEL_IDS: dict[str, int] = dict(
    zip(
        CityscapesDataset.METAINFO['classes'],
        (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33),
        strict=True,
    )
)


@DATASETS.register_module()
class RawCityscapesDataset(CheckedSegDataset, CityscapesDataset):
    """Cityscapes as downloaded. It reads the `labelIds` masks, with no conversion."""

    IMAGE_SUFFIXES = ('_leftImg8bit.png',)
    MASK_SUFFIXES = ('_gtFine_labelIds.png',)
    DIRECTORY_ALIASES: ClassVar[dict[str, str]] = {
        'leftImg8bit': 'leftImg8bit_trainvaltest/leftImg8bit',
        'gtFine': 'gtFine_trainvaltest/gtFine',
    }

    def get_label_values(self) -> dict[int, int | None]:
        if 'TrainIds' in str(self.seg_map_suffix):
            return super().get_label_values()
        indices = {label: index for index, label in enumerate(LABEL_IDS.values())}
        return {label_id: indices.get(label_id) for label_id in range(34)}
