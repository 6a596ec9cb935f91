_base_ = [
    './deeplabv3plus_r50-d16_1xb10-4k_camvid-360x480.py',
    '../_base_/models/hanet_gates.py',
]

model = dict(
    type='HANetEncoderDecoder', gates=_base_.gates, gate_cfg=dict(reduction=32)
)
