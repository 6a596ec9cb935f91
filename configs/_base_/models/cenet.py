_base_ = ['./segmentor.py']

# Only the truncation of ENet: the upsampling classifier reads block 4.0.
model = dict(
    backbone=dict(type='CENet'),
    decode_head=dict(type='RAMAMHead', in_channels=[64], ram=False, am=False),
)
