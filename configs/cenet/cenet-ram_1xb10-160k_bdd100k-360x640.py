_base_ = ['./cenet_1xb10-160k_bdd100k-360x640.py']

model = dict(decode_head=dict(in_channels=[64, 64], ram=True))
