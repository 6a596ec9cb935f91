_base_ = ['./cenet_1xb10-160k_cityscapes-512x1024.py']

model = dict(decode_head=dict(in_channels=[64, 64], ram=True, am=True))
