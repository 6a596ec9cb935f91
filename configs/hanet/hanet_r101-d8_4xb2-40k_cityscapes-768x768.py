_base_ = [
    './deeplabv3plus_r101-d8_4xb2-40k_cityscapes-768x768.py',
    '../_base_/models/hanet_gates.py',
]

model = dict(
    type='HANetEncoderDecoder', gates=_base_.gates, gate_cfg=dict(reduction=64)
)
