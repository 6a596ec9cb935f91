# Not the paper's model: a 1x1 classifier and a 4x resize replace the `tail`.
_base_ = ['./cenet-ram-am_1xb10-160k_cityscapes-512x1024.py']

model = dict(decode_head=dict(tail='pointwise'))
