_base_ = [
    './deeplabv3plus-released_m-v2-d16_4xb2-40k_cityscapes-768x768.py',
    '../_base_/models/hanet_gates.py',
]

# bn2 follows the 1280-channel conv, and includes its activation.
backbone = 'backbone.timm_model'
_base_.gates[0].update(source=f'{backbone}.blocks.6', target=f'{backbone}.bn2')
_base_.gates[1].update(source=f'{backbone}.bn2')
model = dict(
    type='HANetEncoderDecoder',
    gates=_base_.gates,
    gate_cfg=dict(reduction=16, jitter=0.3, released_table=True),
)
