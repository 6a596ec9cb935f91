_base_ = ['./dcf-deeplab_1xb8-40k_cityscapes-768x768.py']

model = dict(
    decode_head=dict(
        in_channels=[960], in_index=[3], decoder=None, dense=False, attention=False
    )
)
