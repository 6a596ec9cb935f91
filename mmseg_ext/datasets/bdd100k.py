"""The BDD100K dataset."""

from pathlib import Path

from mmseg.datasets import BDD100KDataset
from mmseg.registry import DATASETS

from .base import CheckedSegDataset

#: The image and mask directories of each release, which contain `train` and `val`.
_LAYOUTS = (
    ('images/10k', 'labels/sem_seg/masks'),
    ('images/10k', 'labels/sem_seg/colormaps'),
    ('10k', 'labels'),
    ('bdd100k_images_10k/10k', 'bdd100k_seg_maps/labels'),
    # The 2018 release, as on Kaggle. Its `images/10k` does not match these masks.
    ('bdd100k_seg/bdd100k/seg/images', 'bdd100k_seg/bdd100k/seg/labels'),
    ('bdd100k/seg/images', 'bdd100k/seg/labels'),
    ('seg/images', 'seg/labels'),
    ('images/10k', 'labels'),
    ('images', 'labels'),
)


@DATASETS.register_module()
class RawBDD100KDataset(CheckedSegDataset, BDD100KDataset):
    """BDD100K as downloaded, in the layout of any of its releases."""

    MASK_SUFFIXES = (*CheckedSegDataset.MASK_SUFFIXES, '_train_id.png')

    def locate_path(self, name: str) -> Path:
        path, root = Path(name), Path(self.data_root or '')
        layouts = [[root / directory for directory in layout] for layout in _LAYOUTS]
        # A test split has images only.
        layout = max(
            layouts,
            key=lambda directories: [
                any((directory / s).is_dir() for s in ('train', 'val', 'test'))
                for directory in directories
            ],
        )
        for configured, actual in zip(layouts[0], layout, strict=True):
            if path.is_relative_to(configured):
                relocated = actual / path.relative_to(configured)
                return relocated if relocated.exists() else path
        return path
