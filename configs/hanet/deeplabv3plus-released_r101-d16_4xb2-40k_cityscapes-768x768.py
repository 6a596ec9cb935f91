# The authors' wider stem. It requires MIT CSAIL's weights: see the README.
_base_ = ['./deeplabv3plus_r101-d16_4xb2-40k_cityscapes-768x768.py']

model = dict(
    backbone=dict(
        stem_channels=128, init_cfg=dict(checkpoint='pretrain/resnet101-imagenet.pth')
    )
)
