_base_ = ['./dcf-deeplab_quick_camvid.py']

model = dict(
    decode_head=dict(
        in_channels=[960], in_index=[3], decoder=None, dense=False, attention=False
    )
)
