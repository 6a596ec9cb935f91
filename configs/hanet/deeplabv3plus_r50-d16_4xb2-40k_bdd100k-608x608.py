_base_ = [
    '../_base_/models/deeplabv3plus_r50-d16.py',
    '../_base_/datasets/bdd100k_608x608.py',
    '../_base_/schedules/sgd_40k.py',
    '../_base_/default_runtime.py',
]
