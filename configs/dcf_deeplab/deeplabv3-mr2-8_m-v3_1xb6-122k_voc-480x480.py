_base_ = ['./deeplabv3-mr2-4-8_m-v3_1xb6-122k_voc-480x480.py']

model = dict(
    decode_head=dict(
        in_channels=[16, 40, 960],
        in_index=[0, 2, 3],
        decoder=dict(out_channels=[32, 32]),
    )
)
