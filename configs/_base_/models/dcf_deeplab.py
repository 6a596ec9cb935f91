_base_ = ['./segmentor.py']

norm_cfg = dict(type='BN')
model = dict(
    backbone=dict(
        type='TimmFeatures',
        model_name='mobilenetv3_large_100',
        output_stride=16,
        out_indices=(0, 1, 2, 4),
        init_cfg=dict(
            type='StrictPretrained', checkpoint='timm/mobilenetv3_large_100.ra_in1k'
        ),
    ),
    decode_head=dict(
        type='MAASPPHead',
        in_channels=[16, 24, 40, 960],
        in_index=[0, 1, 2, 3],
        decoder=dict(type='DAFMDecoder', out_channels=[32, 32, 128]),
        norm_cfg=norm_cfg,
    ),
    auxiliary_head=dict(
        type='FCNHead',
        in_channels=40,
        in_index=2,
        channels=64,
        num_convs=1,
        concat_input=False,
        num_classes=19,
        norm_cfg=norm_cfg,
        loss_decode=dict(type='WeightedCrossEntropyLoss', loss_weight=0.5),
    ),
)
