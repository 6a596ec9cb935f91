_base_ = [
    '../_base_/models/dcf_deeplab.py',
    '../_base_/datasets/voc.py',
    '../_base_/schedules/sgd_122k.py',
    '../_base_/default_runtime.py',
]

model = dict(decode_head=dict(num_classes=21), auxiliary_head=dict(num_classes=21))
