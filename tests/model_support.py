"""Build the segmentors of packaged and upstream configs, parsing each file once."""

import copy
import functools
from unittest import mock

import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmseg.registry import MODELS
from support import UPSTREAM_ROOT

from mmseg_ext import config_path


@functools.cache
def read_config(name):
    """Return the packaged config `name`, which callers must not modify."""
    return Config.fromfile(config_path(name))


def skip_random_initialization():
    """Initialize weights to zero within the context, which is many times faster.

    The meta device is slower still for a forward pass, and has no autocast.
    """

    def fill_with_zeros(tensor, *args, **kwargs):
        return tensor.zero_()

    return mock.patch.multiple(
        torch.Tensor, uniform_=fill_with_zeros, normal_=fill_with_zeros
    )


def build_segmentor(name, overrides=None):
    """Build the model of config `name`, with dotted `overrides` below `model`."""
    cfg = Config(dict(model=copy.deepcopy(read_config(name).model)))
    cfg.merge_from_dict({f'model.{k}': v for k, v in (overrides or {}).items()})
    return revert_sync_batchnorm(MODELS.build(cfg.model))


@functools.cache
def _read_upstream_config(name):
    path = min(UPSTREAM_ROOT.glob(f'configs/{name}_?xb*_cityscapes-*.py'))
    return Config.fromfile(path)


def build_upstream_segmentor(name, **gate_options):
    """Build MMSeg's Cityscapes model `name`, with height gates if `gate_options`."""
    model = copy.deepcopy(_read_upstream_config(name).model)
    model.data_preprocessor.update(size=None, size_divisor=32)
    model.test_cfg = dict(mode='whole')
    if name.startswith('mobilenet_v3'):
        model.backbone.norm_cfg = dict(type='BN')
    if name.startswith('ddrnet'):
        model.decode_head.loss_decode = [dict(type='WeightedCrossEntropyLoss')] * 2
    if gate_options:
        model.update(type=f'HANet{model.type}', **gate_options)
    return revert_sync_batchnorm(MODELS.build(model))
