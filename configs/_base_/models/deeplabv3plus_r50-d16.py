# The DeepLabv3+ of HANet's authors, with no gates.
_base_ = ['./segmentor.py']

norm_cfg = dict(type='SyncBN')
model = dict(
    data_preprocessor=dict(
        color_augments=[
            dict(
                type='BatchColorJitter',
                brightness=0.25,
                contrast=0.25,
                saturation=0.25,
                hue=0.25,
            ),
            dict(type='BatchGaussianBlur', sigma_range=(0.15, 1.3)),
        ]
    ),
    backbone=dict(
        type='ResNetV1c',
        depth=50,
        strides=(1, 2, 2, 1),
        dilations=(1, 1, 1, 2),
        contract_dilation=False,
        norm_cfg=norm_cfg,
        init_cfg=dict(type='StrictPretrained', checkpoint='open-mmlab://resnet50_v1c'),
    ),
    decode_head=dict(
        type='HANetDeepLabHead',
        in_channels=[256, 2048],
        in_index=[0, 3],
        dilations=(6, 12, 18),
        norm_cfg=norm_cfg,
    ),
    auxiliary_head=dict(
        type='HANetAuxHead',
        in_channels=1024,
        in_index=2,
        num_classes=19,
        norm_cfg=norm_cfg,
        loss_decode=dict(type='WeightedCrossEntropyLoss', loss_weight=0.4),
    ),
)
