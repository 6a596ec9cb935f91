"""Read the settings that inference requires from a config."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import InputError
from .traversal import MutableSection, Section, get_type_name, iter_dataset_configs

_RESIZE_TYPES = ('Resize', 'ResizeShortestEdge', 'InputScale')
_STREET_DATASETS = ('CamVidDataset', 'CityscapesDataset', 'BDD100KDataset')
# These keys name files or downloads, whose weights a checkpoint overwrites.
_DISABLED_WEIGHT_SOURCES = dict(init_cfg=None, pretrained=None, checkpoint_path='')


class SlideSettings(NamedTuple):
    """The sliding window of `mode='slide'`. Both fields are (height, width)."""

    crop_size: tuple[int, int]
    stride: tuple[int, int]


def read_slide_settings(test_cfg: Section | None) -> SlideSettings | None:
    """Validate and return the window of `model.test_cfg`, or None in another mode."""
    if not test_cfg or test_cfg.get('mode') != 'slide':
        return None
    crop_size, stride = test_cfg.get('crop_size'), test_cfg.get('stride')
    match crop_size, stride:
        case [int(height), int(width)], [int(row_step), int(column_step)]:
            if 0 < row_step <= height and 0 < column_step <= width:
                return SlideSettings((height, width), (row_step, column_step))
    raise InputError(
        "model.test_cfg.mode='slide' requires crop_size and stride as (height, width) "
        f'with 0 < stride <= crop_size, got crop_size={crop_size} and stride={stride}. '
        'Set both in model.test_cfg.'
    )


def extract_inference_config(config: Section) -> MutableSection:
    """Return the keys of `config` that build a trained model without reading files."""
    test_dataset = (config.get('test_dataloader') or {}).get('dataset', {})
    model = {'data_preprocessor': config.get('data_preprocessor'), **config['model']}
    return dict(
        model=_disable_weight_sources(model),
        test_pipeline=test_dataset.get('pipeline') or config.get('test_pipeline', []),
        custom_imports=config.get('custom_imports'),
    )


def is_resize(step: object) -> bool:
    """Return whether the pipeline `step`, built or not, sets the image's scale."""
    return get_type_name(step) in _RESIZE_TYPES


def has_street_frames(config: Section) -> bool:
    """Return whether `config` trains on a known dataset of camera frames."""
    datasets = iter_dataset_configs(config.get('train_dataloader') or {})
    return any(get_type_name(d).endswith(_STREET_DATASETS) for d in datasets)


def infer_scale_mode(config: Section) -> str:
    """Return 'resize' or 'tile' for a config that states no `input_scale`."""
    is_sliding = (config['model'].get('test_cfg') or {}).get('mode') == 'slide'
    is_top_down = any(
        isinstance(step, Mapping) and step.get('any_way_up')
        for dataset in iter_dataset_configs(config.get('train_dataloader') or {})
        for step in dataset.get('pipeline') or ()
    )
    is_tiled = (is_sliding or is_top_down) and not has_street_frames(config)
    return 'tile' if is_tiled else 'resize'


def _disable_weight_sources(node: Any) -> Any:
    """Copy the model config `node` without its references to weight files."""
    if isinstance(node, list | tuple):
        return type(node)(map(_disable_weight_sources, node))
    if not isinstance(node, dict):
        return node
    node = {key: _DISABLED_WEIGHT_SOURCES.get(key, item) for key, item in node.items()}
    if isinstance(node.get('class_weight'), str):
        node['class_weight'] = None
    if str(node.get('type')).endswith('TIMMBackbone'):
        node['pretrained'] = False
    return {key: _disable_weight_sources(item) for key, item in node.items()}
