_base_ = ['./dcf-deeplab_1xb10-4k_camvid-360x480.py']

model = dict(
    decode_head=dict(
        in_channels=[960], in_index=[3], decoder=None, dense=False, attention=False
    )
)
