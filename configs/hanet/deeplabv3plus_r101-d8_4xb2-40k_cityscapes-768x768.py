_base_ = ['./deeplabv3plus_r101-d16_4xb2-40k_cityscapes-768x768.py']

model = dict(
    backbone=dict(strides=(1, 2, 1, 1), dilations=(1, 1, 2, 4)),
    decode_head=dict(dilations=(12, 24, 36)),
)
