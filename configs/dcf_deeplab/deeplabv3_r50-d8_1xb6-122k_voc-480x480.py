# The paper's baseline, from torchvision's COCO backbone.
_base_ = ['./deeplabv3_m-v3_1xb6-122k_voc-480x480.py']

model = dict(
    backbone=dict(
        _delete_=True,
        type='ResNet',
        depth=50,
        strides=(1, 2, 1, 1),
        dilations=(1, 1, 2, 4),
        contract_dilation=True,
        init_cfg=dict(
            type='StrictPretrained',
            checkpoint='https://download.pytorch.org/models/deeplabv3_resnet50_coco-cd0a2569.pth',
        ),
    ),
    decode_head=dict(in_channels=[2048], dilations=(12, 24, 36)),
    auxiliary_head=dict(in_channels=1024, channels=256),
)
