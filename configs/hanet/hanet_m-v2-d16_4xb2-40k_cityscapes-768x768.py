_base_ = [
    './deeplabv3plus_m-v2-d16_4xb2-40k_cityscapes-768x768.py',
    '../_base_/models/hanet_gates.py',
]

blocks = 'backbone.timm_model.blocks'
_base_.gates[0].update(source=f'{blocks}.4', target=f'{blocks}.6')
_base_.gates[1].update(source=f'{blocks}.6')
model = dict(
    type='HANetEncoderDecoder',
    gates=_base_.gates,
    gate_cfg=dict(reduction=16, jitter=0.3),
)
