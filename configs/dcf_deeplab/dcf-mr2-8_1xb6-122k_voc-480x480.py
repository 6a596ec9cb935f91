_base_ = ['./dcf-deeplab_1xb6-122k_voc-480x480.py']

model = dict(
    decode_head=dict(
        in_channels=[16, 40, 960],
        in_index=[0, 2, 3],
        decoder=dict(out_channels=[32, 32]),
    )
)
