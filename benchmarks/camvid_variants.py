"""The configs behind each table of camvid_ablation.py."""

import copy
from functools import partial
from pathlib import Path

from setups import UPSTREAM_CONFIGS, write_config

from mmseg_ext.config.loading import read_config_file

QUICK_CONFIG = 'cenet-ram-am_quick_camvid'
CROSS_ENTROPY = dict(type='WeightedCrossEntropyLoss')
DICE = dict(type='MaskedDiceLoss')
HELD_OUT_SEQUENCE = '0006R0'


def read_with_overrides(name, overrides):
    cfg = read_config_file(name)
    cfg.merge_from_dict(overrides)
    return cfg


def create_scratch_config(name, **head):
    """Combine the model of config `name` with 700 steps of the quick config."""
    cfg = read_with_overrides(QUICK_CONFIG, {'train_cfg.max_iters': 700})
    model = read_config_file(name).model
    model.data_preprocessor = cfg.model.data_preprocessor
    if model.backbone.type in ('ENet', 'CENet'):
        model.backbone.dropout_ratios = cfg.model.backbone.dropout_ratios
    model.decode_head.update(head, num_classes=11, loss_decode=[CROSS_ENTROPY, DICE])
    if isinstance(model.get('auxiliary_head'), list):
        for auxiliary in model.auxiliary_head:
            loss = dict(CROSS_ENTROPY, loss_weight=auxiliary.loss_decode.loss_weight)
            auxiliary.num_classes, auxiliary.loss_decode = 11, loss
    cfg.model = model
    return cfg


def create_imagenet_config(name, **decoder):
    """Use the optimizer of config `name`, and crops large enough for dilation 18."""
    cfg, source = create_scratch_config(name), read_config_file(name)
    cfg.optim_wrapper = source.optim_wrapper
    cfg.train_dataloader.batch_size, cfg.train_cfg.max_iters = 3, 250
    crop = cfg.train_dataloader.dataset.pipeline[2]
    crop.update(crop_size=(304, 304), ratio_range=(0.85, 1.4))
    if decoder:
        cfg.model.decode_head.decoder.update(decoder)
    return cfg


def create_holdout_config(*overrides):
    """Train for 1,000 steps with one sequence held out as the test set."""
    merged = {key: value for override in overrides for key, value in override.items()}
    cfg = read_with_overrides(QUICK_CONFIG, {'train_cfg.max_iters': 1000, **merged})
    cfg.test_dataloader = copy.deepcopy(cfg.val_dataloader)
    cfg.test_dataloader.dataset.data_prefix = cfg.train_dataloader.dataset.data_prefix
    cfg.held_out = HELD_OUT_SEQUENCE
    return cfg


def hold_out_sequence(cfg, data_root):
    """Move the sequence `cfg.held_out` from the training set to the test set."""
    names = sorted(path.name for path in Path(data_root, 'train').iterdir())
    for loader, is_held_out in (
        (cfg.train_dataloader, False),
        (cfg.test_dataloader, True),
    ):
        loader.dataset.indices = [
            i
            for i, name in enumerate(names)
            if name.startswith(cfg.held_out) == is_held_out
        ]


def create_loop_config(setup):
    """Use MMSeg's standard augmentation, with the upstream or the optimized loop."""
    path = Path('work_dirs/ablation', f'{setup}.py')
    write_config(path, 'cenet', 'camvid', setup, 6, 0, (192, 192))
    return read_with_overrides(path, {'train_cfg.max_iters': 1500})


def define_scratch_row(model, **head):
    return partial(create_scratch_config, f'{model}_1xb10-20k_camvid-360x480', **head)


def define_imagenet_row(model, **decoder):
    return partial(
        create_imagenet_config, f'{model}_1xb10-4k_camvid-360x480', **decoder
    )


def define_upstream_row(model):
    return partial(
        create_scratch_config, UPSTREAM_CONFIGS / f'_base_/models/{model}.py'
    )


NO_DICE = {'model.decode_head.loss_decode': [CROSS_ENTROPY]}
DROPOUT = {'model.backbone.dropout_ratios': (0.01, 0.1)}
CLASS_CROPS = {
    'train_dataloader.sampler': dict(type='ClassUniformSampler', tile=(120, 120))
}
HARD_PIXELS = [dict(type='HardPixelCrossEntropyLoss', min_kept=9000), DICE]
COLOR_JITTER = dict(
    type='BatchColorJitter', brightness=0.4, contrast=0.4, saturation=0.5
)
EMA_HOOK = dict(type='EMAHook', momentum=0.01, update_buffers=True)
TABLES = {
    'models': {
        'ENet': define_scratch_row('enet', block_dropout_ratio=0.0),
        'C-ENet': define_scratch_row('cenet'),
        'C-ENet + RAM': define_scratch_row('cenet-ram'),
        'C-ENet + AM': define_scratch_row('cenet-am'),
        'C-ENet + RAM + AM': define_scratch_row('cenet-ram-am'),
        'C-ENet + RAM + AM + HANet': define_scratch_row('hanet_cenet-ram-am'),
        'CGNet': define_upstream_row('cgnet'),
        'Fast-SCNN': define_upstream_row('fast_scnn'),
        'DeepLabv3': define_imagenet_row('deeplabv3_m-v3'),
        'DeepLabv3 + MA-ASPP': define_imagenet_row('deeplabv3-ma-aspp_m-v3'),
        'DeepLabv3 + DAFM': define_imagenet_row('deeplabv3-dafm_m-v3'),
        'DCF-DeepLab': define_imagenet_row('dcf-deeplab'),
    },
    'recipe': {
        'AdamW': partial(
            create_holdout_config,
            NO_DICE,
            DROPOUT,
            {'optim_wrapper.optimizer.type': 'AdamW'},
        ),
        'Muon': partial(create_holdout_config, NO_DICE, DROPOUT),
        'No dropout': partial(create_holdout_config, NO_DICE),
        'Dice': create_holdout_config,
        'Higher learning rate': partial(
            create_holdout_config, NO_DICE, {'optim_wrapper.optimizer.lr': 0.02}
        ),
        'Stronger class weights': partial(
            create_holdout_config, NO_DICE, {'default_hooks.class_weights.offset': 1.03}
        ),
        'Class-aware crops': partial(create_holdout_config, CLASS_CROPS),
        'Class-aware crops and color': partial(
            create_holdout_config,
            CLASS_CROPS,
            {'model.data_preprocessor.color_augments': [COLOR_JITTER]},
        ),
        'Hard pixels': partial(
            create_holdout_config, {'model.decode_head.loss_decode': HARD_PIXELS}
        ),
        'Weight averaging': partial(
            create_holdout_config, {'custom_hooks': [EMA_HOOK]}
        ),
    },
    'options': {
        'Pointwise tail': define_scratch_row('cenet-ram-am-pointwise'),
        'DCF-DeepLab + HANet': define_imagenet_row('hanet_dcf-deeplab'),
        'DAFM projects deep': define_imagenet_row('dcf-deeplab', project='deep'),
        'DAFM passes weights': define_imagenet_row(
            'dcf-deeplab', deep_signal='weights'
        ),
        'DAFM with 16 channels': define_imagenet_row(
            'dcf-deeplab', out_channels=[16, 16, 128]
        ),
        'DAFM with 128 channels': define_imagenet_row(
            'dcf-deeplab', out_channels=[128, 128, 128]
        ),
    },
    'paths': {
        'Upstream loop': partial(create_loop_config, 'stock'),
        'Optimized loop': partial(create_loop_config, 'ours'),
    },
}
