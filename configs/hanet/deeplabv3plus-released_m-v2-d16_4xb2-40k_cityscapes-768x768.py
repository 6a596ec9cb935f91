# The authors' MobileNetV2 keeps its 1280-channel conv, takes the skip map at stride 8,
# and dilates only the conv whose stride it removes.
_base_ = ['./deeplabv3plus_m-v2-d16_4xb2-40k_cityscapes-768x768.py']

model = dict(
    backbone=dict(
        out_indices=(2, 4),
        final_conv=True,
        dilations={
            'blocks.5.0.conv_dw': 2,
            'blocks.5.1.conv_dw': 1,
            'blocks.5.2.conv_dw': 1,
            'blocks.6.0.conv_dw': 1,
        },
    ),
    decode_head=dict(in_channels=[32, 1280]),
    auxiliary_head=dict(in_channels=320),
)
