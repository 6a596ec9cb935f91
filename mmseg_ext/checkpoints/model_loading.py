"""Build a segmentor from a checkpoint or a config."""

import warnings
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import Registry, init_default_scope
from mmseg.models import BaseSegmentor
from mmseg.registry import DATASETS, MODELS, TASK_UTILS, TRANSFORMS

from ..config.inference import extract_inference_config, is_resize
from ..config.loading import pad_for_unet, read_config_file
from ..errors import InputError
from ..runtime.allocator import reuse_freed_memory
from ..structures.scale import ScalePolicy
from .format import get_plugin_metadata, get_state_dict, read_scale_policy
from .reader import read_checkpoint
from .validation import validate_geometry, validate_state_dict

_TRUSTED_SCOPES = ('mmseg', 'mmpretrain', 'mmengine')


def load_model(
    checkpoint: str | Path,
    device: str | torch.device = 'cpu',
    allow_imports: bool = False,
    config: str | Path | Config | None = None,
) -> BaseSegmentor:
    """Build the segmentor of `checkpoint` in eval mode, for MMSeg's `inference_model`.

    Loading executes no text from the file, builds registered names only, and
    downloads no pretrained weights. The result has `cfg` and `dataset_meta`.

    Args:
        checkpoint: A checkpoint file, or the name of a shipped model.
        device: The device to move the model to.
        allow_imports: Import the stored `custom_imports`. This executes those
            modules, so enable it only for a trusted file.
        config: Replaces the stored config. Required for an upstream checkpoint.
    """
    contents = read_checkpoint(Path(checkpoint))
    if config is None:
        model = _build_segmentor(
            _read_stored_config(contents, checkpoint, allow_imports=allow_imports)
        )
    else:
        model = build_model(
            config if isinstance(config, Config) else read_config_file(config)
        )
        validate_geometry(model, contents, checkpoint)
    validate_state_dict(model, contents, checkpoint)
    model.load_state_dict(get_state_dict(contents))
    model.dataset_meta = contents['meta'].get('dataset_meta') or model.dataset_meta
    if model.scale_policy is None:
        _set_scale_policy(model, read_scale_policy(contents))
    if torch.device(device).type == 'cpu':
        reuse_freed_memory()
    return model.to(device)


def build_model(cfg: Config) -> BaseSegmentor:
    """Build the segmentor of the trusted config `cfg`, with random weights."""
    if 'model' not in cfg:
        raise InputError(f"{cfg.filename} has no 'model' key. Use a complete config.")
    model = _build_segmentor(extract_inference_config(cfg.to_dict()))
    dataset = (cfg.get('test_dataloader') or {}).get('dataset', {})
    dataset_class = DATASETS.get(dataset['type']) if 'type' in dataset else None
    model.dataset_meta = {
        **getattr(dataset_class, 'METAINFO', {}),
        **dataset.get('metainfo', {}),
    }
    if image_max_value := dataset.get('image_max_value'):
        model.dataset_meta['image_max_value'] = image_max_value
    _set_scale_policy(model, ScalePolicy.from_config(dataset.get('input_scale')))
    return model


def get_image_max_value(model: BaseSegmentor) -> int | None:
    """Return the 16-bit pixel value that `model` was trained to see as 255."""
    return (getattr(model, 'dataset_meta', None) or {}).get('image_max_value')


def _set_scale_policy(model: BaseSegmentor, policy: ScalePolicy | None) -> None:
    """Insert `policy` into the test pipeline, so that `inference_model` applies it."""
    model.scale_policy = policy
    pipeline = model.cfg.test_pipeline
    if policy and policy.mode == 'resize' and not any(map(is_resize, pipeline)):
        reader, *transforms = pipeline or [dict(type='LoadImageFromFile')]
        scale = dict(type='InputScale', **policy.to_config())
        model.cfg.test_pipeline = [reader, scale, *transforms]


def _build_segmentor(inference_config: dict[str, Any]) -> BaseSegmentor:
    cfg = Config(inference_config)
    pad_for_unet(cfg)
    # inference_model builds its pipeline in the default scope, which init_model sets.
    init_default_scope('mmseg')
    with warnings.catch_warnings():
        # MMSeg's heads call its deprecated builders.
        warnings.filterwarnings('ignore', '``build_|For binary segmentation')
        model = revert_sync_batchnorm(MODELS.build(cfg.model))
    model.cfg, model.dataset_meta, model.scale_policy = cfg, None, None
    return model.eval()


def _read_stored_config(
    contents: dict[str, Any], checkpoint: str | Path, *, allow_imports: bool
) -> dict[str, Any]:
    config = get_plugin_metadata(contents).get('config')
    if config is None:
        raise InputError(
            f'{checkpoint} was not saved by mmseg_ext, so it has no config that is '
            'safe to read. Pass its config as config= (--config).'
        )
    if allow_imports:
        imports = (config.get('custom_imports') or {}).get('imports', ())
        for module_name in [imports] if isinstance(imports, str) else imports:
            import_module(module_name)
    inference_config = extract_inference_config(config)
    try:
        _validate_type_names(inference_config['model'], (MODELS, TASK_UTILS))
        _validate_type_names(inference_config['test_pipeline'], (TRANSFORMS,))
    except LookupError as error:
        raise InputError(
            f"{checkpoint} names '{error.args[0]}', which is not registered. Import "
            'the module that registers it, or pass allow_imports=True '
            '(--allow-imports) if you trust the file.'
        ) from error
    return inference_config


def _validate_type_names(node: object, registries: tuple[Registry, ...]) -> None:
    """Raise `LookupError` for a type or scope in `node` that is not registered."""
    if isinstance(node, Mapping):
        scope = node.get('_scope_') or 'mmseg'
        if scope not in _TRUSTED_SCOPES:
            raise LookupError(scope)
        if 'type' in node and not _is_registered(str(node['type']), scope, registries):
            raise LookupError(node['type'])
        node = list(node.values())
    if isinstance(node, list | tuple):
        for item in node:
            _validate_type_names(item, registries)


def _is_registered(
    type_name: str, default_scope: str, registries: tuple[Registry, ...]
) -> bool:
    # Registry.get would also resolve any dotted name, such as os.system.
    prefix, _, name = type_name.rpartition('.')
    scope = prefix or default_scope
    if scope not in _TRUSTED_SCOPES:
        return False
    registry_names = {registry.name for registry in registries}
    for registry in vars(import_module(f'{scope}.registry')).values():
        if isinstance(registry, Registry) and registry.name in registry_names:
            registry.import_from_location()
            if name in registry.module_dict or name in registry.root.module_dict:
                return True
    return False
