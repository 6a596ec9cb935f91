_base_ = ['./cenet_1xb10-20k_camvid-360x480.py']

model = dict(decode_head=dict(in_channels=[64, 64], am=True))
