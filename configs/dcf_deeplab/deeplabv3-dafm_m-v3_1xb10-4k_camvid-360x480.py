_base_ = ['./dcf-deeplab_1xb10-4k_camvid-360x480.py']

model = dict(decode_head=dict(dense=False, attention=False))
