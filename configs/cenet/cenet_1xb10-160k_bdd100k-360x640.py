_base_ = [
    '../_base_/models/cenet.py',
    '../_base_/datasets/bdd100k_half.py',
    '../_base_/schedules/adam_160k.py',
    '../_base_/default_runtime.py',
]
