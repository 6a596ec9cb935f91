_base_ = [
    '../_base_/models/dcf_deeplab.py',
    '../_base_/datasets/camvid.py',
    '../_base_/schedules/finetune_4k.py',
    '../_base_/default_runtime.py',
]

model = dict(
    data_preprocessor=dict(
        color_augments=[dict(type='BatchColorJitter', brightness=0.3)]
    ),
    decode_head=dict(num_classes=11),
    auxiliary_head=dict(num_classes=11),
)
