_base_ = ['./dcf-deeplab_1xb6-122k_voc-480x480.py']

model = dict(decode_head=dict(in_channels=[960], in_index=[3], decoder=None))
