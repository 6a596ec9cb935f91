_base_ = [
    '../_base_/models/cenet.py',
    '../_base_/datasets/cityscapes_half.py',
    '../_base_/schedules/adam_160k.py',
    '../_base_/default_runtime.py',
]
