# The authors' ResNet-50 has the standard 7x7 stem.
_base_ = ['./deeplabv3plus_r50-d16_4xb2-40k_cityscapes-768x768.py']

model = dict(
    backbone=dict(type='ResNet', init_cfg=dict(checkpoint='timm/resnet50.tv_in1k'))
)
