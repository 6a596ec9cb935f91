"""The contract of every packaged config and every registered model component.

One model per architecture runs the full matrix of class counts and sizes. Every
config computes its loss once with zero weights, and trains once on a GPU if available.
"""

import ast
import functools

import pytest
import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmseg.registry import DATASETS, MODELS
from model_support import read_config, skip_random_initialization
from support import DEVICES, create_random_batch

from mmseg_ext import load_model
from mmseg_ext.checkpoints.format import (
    add_checkpoint_metadata,
    convert_to_builtin_types,
)
from mmseg_ext.packaged import CONFIG_DIR

CONFIG_NAMES = sorted(
    path.stem for path in CONFIG_DIR.glob('*/*.py') if path.parent.name != '_base_'
)


def create_resnet_config(**overrides):
    return {
        'type': 'EncoderDecoder',
        'data_preprocessor': dict(type='SegDataPreProcessor', size_divisor=1),
        'backbone': dict(
            type='ResNet',
            depth=18,
            stem_channels=16,
            base_channels=16,
            zero_init_residual=False,
        ),
        'test_cfg': dict(mode='whole'),
        **overrides,
    }


HEAD_OPTIONS = dict(loss_decode=dict(type='WeightedCrossEntropyLoss'), num_classes=19)
# Plugin components combined with upstream ones, as in no packaged config.
MIXED_MODELS = {
    'dafm-decoder-on-resnet': create_resnet_config(
        neck=dict(
            type='DAFMDecoder',
            in_channels=[16, 32, 128],
            in_index=[0, 1, 3],
            out_channels=[16, 32],
            project='deep',
        ),
        decode_head=dict(
            type='FCNHead',
            in_channels=16,
            channels=16,
            num_classes=19,
            loss_decode=[
                dict(type='MaskedDiceLoss'),
                dict(type='MaskedFocalLoss'),
                dict(type='HardPixelCrossEntropyLoss', min_kept=100),
            ],
        ),
    ),
    'ma-aspp-head-on-resnet': create_resnet_config(
        data_preprocessor=dict(
            type='BatchSegDataPreProcessor',
            size_divisor=1,
            color_augments=[dict(type='BatchPhotoMetricDistortion')],
        ),
        decode_head=dict(
            type='MAASPPHead', in_channels=128, channels=32, **HEAD_OPTIONS
        ),
    ),
    'gated-cascade': create_resnet_config(
        type='HANetCascadeEncoderDecoder',
        num_stages=2,
        gates=[dict(source='backbone.layer3', target='backbone.layer4')],
        decode_head=[
            dict(type='FCNHead', in_channels=128, channels=16, **HEAD_OPTIONS),
            dict(
                type='OCRHead',
                in_channels=128,
                channels=16,
                ocr_channels=8,
                **HEAD_OPTIONS,
            ),
        ],
    ),
    'ram-am-head-on-resnet': create_resnet_config(
        decode_head=dict(
            type='RAMAMHead', in_channels=[16, 128], in_index=[0, 3], **HEAD_OPTIONS
        )
    ),
    'ram-neck-on-resnet': create_resnet_config(
        neck=dict(type='RAMNeck', in_channels=[32, 128], in_index=[1, 3]),
        decode_head=dict(type='FCNHead', in_channels=160, channels=16, **HEAD_OPTIONS),
    ),
}
ARCHITECTURES = [
    'enet_1xb10-160k_cityscapes-512x1024',
    'cenet-ram-am_1xb10-160k_cityscapes-512x1024',
    'cenet-ram-am-pointwise_1xb10-20k_camvid-360x480',
    'cenet-ram-am_shipped_camvid',
    'dcf-deeplab_1xb6-122k_voc-480x480',
    'hanet_cenet-ram-am_1xb10-20k_camvid-360x480',
    'hanet-released_m-v2-d16_4xb2-40k_cityscapes-768x768',
    *MIXED_MODELS,
]


def set_class_count(node, class_count):
    """Return a copy of the config `node` with every `num_classes` replaced."""
    if isinstance(node, list):
        return [set_class_count(item, class_count) for item in node]
    if not isinstance(node, dict):
        return node
    node = {key: set_class_count(value, class_count) for key, value in node.items()}
    return {**node, 'num_classes': class_count} if 'num_classes' in node else node


def get_model_config(name, class_count=19):
    model_config = MIXED_MODELS.get(name) or read_config(name).model.to_dict()
    return set_class_count(model_config, class_count)


def build_from_config(model_config):
    return revert_sync_batchnorm(MODELS.build(Config(dict(model=model_config)).model))


def iter_type_names(node):
    if isinstance(node, dict):
        yield node.get('type')
        node = list(node.values())
    if isinstance(node, list | tuple):
        for item in node:
            yield from iter_type_names(item)


def run_backward_pass(model, size, class_count):
    batch = create_random_batch(size, class_count)
    batch = model.data_preprocessor(batch, training=True)
    loss, _ = model.parse_losses(model.train()(**batch, mode='loss'))
    loss.backward()
    assert loss.isfinite()


def assert_trains_and_predicts(name, class_count, device):
    model = build_from_config(get_model_config(name, class_count)).to(device)
    run_backward_pass(model, (41, 51), class_count)
    unused_keys = [
        key
        for key, parameter in model.named_parameters()
        if parameter.grad is None or not parameter.grad.any()
    ]
    if name == 'gated-cascade' and class_count == 1:
        # MMSeg's OCR applies a softmax over the classes, which is constant for one.
        unused_keys = [key for key in unused_keys if 'object_context_block' not in key]
    assert not unused_keys
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    with torch.no_grad():
        batch = create_random_batch((33, 47), class_count, 1)
        (result,) = model.eval().test_step(batch)
    assert result.seg_logits.data.shape == (class_count, 33, 47)
    assert result.pred_sem_seg.data.max() < max(class_count, 2)


@functools.cache
def find_unused_parameters(model_repr):
    """Return the parameters that the loss does not depend on, once for each model."""
    model_config = ast.literal_eval(model_repr)
    if 'gates' in model_config:
        model_config['probe_size'] = (16, 16)
    with skip_random_initialization():
        model = build_from_config(model_config).train()
    batch = model.data_preprocessor(create_random_batch((17, 23), 19), training=True)
    loss, _ = model.parse_losses(model(**batch, mode='loss'))
    assert loss.isfinite()
    # Traversing the autograd graph is much faster than a backward pass.
    pending, visited = [loss.grad_fn], set()
    while pending:
        if (node := pending.pop()) is not None and node not in visited:
            visited.add(node)
            pending += [parent for parent, _ in node.next_functions]
    leaf_ids = {id(node.variable) for node in visited if hasattr(node, 'variable')}
    return [key for key, p in model.named_parameters() if id(p) not in leaf_ids]


def test_architectures_cover_every_registered_component():
    registered_names = {
        name
        for name, component in MODELS.module_dict.items()
        if component.__module__.startswith('mmseg_ext')
    }
    covered_names = set(iter_type_names(list(map(get_model_config, ARCHITECTURES))))
    assert registered_names
    assert registered_names - covered_names == set()


@pytest.mark.parametrize('name', CONFIG_NAMES)
def test_config_supports_upstream_tools(name):
    cfg = read_config(name)
    assert 'mmseg_ext' in cfg.custom_imports.imports
    assert cfg.optim_wrapper.type in ('OptimWrapper', 'AmpOptimWrapper')
    # inference_model reads one pipeline, and testing and MMSegInferencer the other.
    assert cfg.test_pipeline == cfg.test_dataloader.dataset.pipeline
    assert cfg.test_pipeline[0].type == 'LoadImageFromFile'
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        dataset = DATASETS.build(dict(loader.dataset, lazy_init=True))
        assert len(dataset.metainfo['classes']) == cfg.model.decode_head.num_classes
    DATASETS.build(dict(loader.dataset, pipeline=cfg.tta_pipeline, lazy_init=True))
    assert convert_to_builtin_types(cfg.to_dict()) == cfg.to_dict()


@pytest.mark.parametrize('name', CONFIG_NAMES)
def test_config_loss_depends_on_every_parameter(name):
    assert find_unused_parameters(repr(get_model_config(name))) == []


@pytest.mark.gpu
@pytest.mark.parametrize('name', sorted({*CONFIG_NAMES} - {*ARCHITECTURES}))
def test_config_trains_and_predicts_on_gpu(name):
    assert_trains_and_predicts(name, 19, 'cuda')


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('class_count', [1, 2, 19])
@pytest.mark.parametrize('name', ARCHITECTURES)
def test_architecture_trains_and_predicts(name, class_count, device):
    assert_trains_and_predicts(name, class_count, device)


@pytest.mark.parametrize('name', ARCHITECTURES)
def test_architecture_accepts_odd_and_tiny_sizes(name):
    model = build_from_config(get_model_config(name))
    for size in [(1, 1), (7, 5), (17, 31)]:
        run_backward_pass(model, size, 19)
        with torch.no_grad():
            (result,) = model.eval().test_step(create_random_batch(size, 19, 1))
        assert result.pred_sem_seg.shape == size
        assert result.seg_logits.data.isfinite().all()


@pytest.mark.parametrize('name', ARCHITECTURES)
@torch.no_grad()
def test_architecture_round_trips_through_checkpoint(name, tmp_path):
    model = build_from_config(get_model_config(name))
    # Update the running statistics of the normalization layers.
    model.train()(torch.randn(2, 3, 32, 32))
    checkpoint = dict(meta={}, state_dict=model.state_dict())
    cfg = Config(dict(model=get_model_config(name)))
    add_checkpoint_metadata(checkpoint, cfg, model)
    torch.save(checkpoint, tmp_path / 'model.pth')
    image = torch.randn(1, 3, 40, 56)
    assert torch.equal(load_model(tmp_path / 'model.pth')(image), model.eval()(image))
