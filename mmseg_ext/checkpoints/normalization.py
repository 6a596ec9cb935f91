"""Normalize the input as a backbone's pretrained timm weights expect."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from mmseg.models import BaseSegmentor
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models import get_pretrained_cfg, list_pretrained, load_model_config_from_hf
from torch import nn

from ..compat.normalization import set_persistent_normalization
from ..config.traversal import convert_to_list, get_type_name
from .pretrained import is_hub_name

_IMAGENET_STATISTICS = (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)


def apply_pretrained_normalization(model: BaseSegmentor) -> None:
    """Replace ImageNet's mean and std in `model` by its backbone's `pretrained_cfg`.

    Any other mean and std in the config are explicit settings, and are kept.
    """
    preprocessor = model.data_preprocessor
    if not hasattr(preprocessor, 'mean') or not _equals_imagenet(
        preprocessor.mean.flatten().cpu() / 255, preprocessor.std.flatten().cpu() / 255
    ):
        return
    pretrained_cfg = _find_pretrained_cfg(getattr(model, 'backbone', None))
    mean = pretrained_cfg.get('mean', IMAGENET_DEFAULT_MEAN)
    std = pretrained_cfg.get('std', IMAGENET_DEFAULT_STD)
    if not _equals_imagenet(mean, std):
        # A single-channel model has one value, which applies to every channel.
        mean, std = (np.broadcast_to(values, 3) * 255.0 for values in (mean, std))
        set_persistent_normalization(preprocessor, mean.tolist(), std.tolist())


def _equals_imagenet(
    mean: Iterable[SupportsFloat], std: Iterable[SupportsFloat]
) -> bool:
    actual = np.array([list(map(float, mean)), list(map(float, std))])
    return actual.shape == (2, 3) and np.allclose(
        actual, _IMAGENET_STATISTICS, atol=1e-4
    )


def _find_pretrained_cfg(backbone: nn.Module | None) -> dict[str, Any]:
    """Return timm's description of the initial weights, or {} if there is none."""
    sources = [
        str(init_cfg['checkpoint'])
        for init_cfg in convert_to_list(getattr(backbone, 'init_cfg', None) or [])
        if get_type_name(init_cfg) in ('StrictPretrained', 'Pretrained')
    ]
    for source in sources:
        if is_hub_name(source):
            name = source.removeprefix('timm/')
            if name in list_pretrained() and (description := get_pretrained_cfg(name)):
                return dict(description.to_dict())  # type: ignore[no-untyped-call]
            return dict(load_model_config_from_hf(source)[0])
        # A copy of a hub repository has this file beside the weights.
        path = Path(source).expanduser().with_name('config.json')
        if path.is_file() and b'"pretrained_cfg"' in (content := path.read_bytes()):
            return dict(json.loads(content)['pretrained_cfg'])
    # MMSeg's TIMMBackbone loads its weights in the constructor.
    if sources or getattr(backbone, 'is_init', False):
        return getattr(getattr(backbone, 'timm_model', None), 'pretrained_cfg', {})
    return {}
