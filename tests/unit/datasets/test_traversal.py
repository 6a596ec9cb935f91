from types import SimpleNamespace

from mmcv.transforms import Compose, RandomApply, RandomFlip

from mmseg_ext.datasets.traversal import iter_leaf_datasets, iter_transforms


def test_traversal_descends_into_dataset_and_transform_wrappers():
    first_flip, nested_flip, wrapper_flip = (RandomFlip(0.5) for _ in range(3))
    first = SimpleNamespace(pipeline=Compose([first_flip]))
    second = SimpleNamespace(pipeline=Compose([RandomApply([nested_flip])]))
    wrapper = SimpleNamespace(dataset=second, pipeline=Compose([wrapper_flip]))
    root = SimpleNamespace(datasets=[first, wrapper])
    assert list(iter_leaf_datasets(root)) == [first, second]
    flips = [step for step in iter_transforms(root) if isinstance(step, RandomFlip)]
    assert flips == [first_flip, nested_flip, wrapper_flip]
