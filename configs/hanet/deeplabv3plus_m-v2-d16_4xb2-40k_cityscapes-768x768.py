_base_ = ['./deeplabv3plus_r50-d16_4xb2-40k_cityscapes-768x768.py']

model = dict(
    backbone=dict(
        _delete_=True,
        type='TimmFeatures',
        model_name='mobilenetv2_100',
        output_stride=16,
        out_indices=(1, 3, 4),
        init_cfg=dict(
            type='StrictPretrained', checkpoint='timm/mobilenetv2_100.ra_in1k'
        ),
    ),
    decode_head=dict(in_channels=[24, 320], in_index=[0, 2]),
    auxiliary_head=dict(in_channels=96, in_index=1),
)
