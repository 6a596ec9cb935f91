_base_ = ['./segmentor.py']

model = dict(backbone=dict(type='ENet'), decode_head=dict(type='ENetHead'))
