"""A config that trains in a fraction of a second, and utilities for its runs."""

import torch

TINY_CONFIG = """
custom_imports = dict(imports=['mmseg_ext'])
env_cfg = dict(mp_cfg=dict(mp_start_method='fork'), dist_cfg=dict(backend='nccl'))
visualizer = dict(
    type='SegLocalVisualizer',
    name='visualizer',
    vis_backends=[dict(type='LocalVisBackend')],
)
randomness = dict(seed=0)
log_processor = dict(by_epoch=False, window_size=1)
model = dict(
    type='EncoderDecoder',
    data_preprocessor=dict(
        type='SegDataPreProcessor',
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(32, 32),
    ),
    backbone=dict(
        type='ResNet',
        depth=18,
        stem_channels=8,
        base_channels=8,
        num_stages=1,
        strides=(1,),
        dilations=(1,),
        out_indices=(0,),
    ),
    decode_head=dict(
        type='FCNHead',
        in_channels=8,
        channels=8,
        num_classes=11,
        loss_decode=dict(type='WeightedCrossEntropyLoss'),
    ),
    test_cfg=dict(mode='whole'),
)
readers = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
train_dataloader = dict(
    batch_size=2,
    num_workers=0,
    sampler=dict(type='InfiniteSampler'),
    dataset=dict(
        type='CamVidDataset',
        data_prefix=dict(img_path='train', seg_map_path='trainannot'),
        pipeline=[
            *readers,
            dict(type='RandomScaleCrop', crop_size=(32, 32), ratio_range=(0.75, 1.4)),
            dict(type='PackSegInputsWithRows'),
        ],
    ),
)
test_dataloader = dict(
    num_workers=0,
    sampler=dict(type='DefaultSampler', shuffle=False),
    dataset=dict(
        type='CamVidDataset',
        data_prefix=dict(img_path='val', seg_map_path='valannot'),
        pipeline=[*readers, dict(type='PackSegInputs')],
    ),
)
val_dataloader = dict(test_dataloader)
train_cfg = dict(type='FastTrainLoop', max_iters=4, val_interval=1000)
val_cfg = dict(type='FastValLoop')
test_cfg = dict(type='FastTestLoop')
val_evaluator = dict(type='IoUMetric')
test_evaluator = dict(type='ExactIoUMetric')
optim_wrapper = dict(
    type='OptimWrapper', optimizer=dict(type='AdamW', lr=8e-3, weight_decay=0.02)
)
param_scheduler = [dict(type='WarmupPolyLR', power=0.9, by_epoch=False)]
auto_scale_lr = dict(base_batch_size=6)
default_hooks = dict(
    logger=dict(type='LoggerHook', interval=1, log_metric_by_epoch=False),
    checkpoint=dict(type='CheckpointHook', by_epoch=False, interval=1000),
    class_weights=dict(type='ClassWeightHook', offset=1.1),
)
"""


def read_state_dict(path):
    return torch.load(path)['state_dict']


def list_checkpoint_names(work_dir):
    return sorted(path.name for path in work_dir.glob('*.pth'))
