_base_ = [
    '../_base_/models/cenet.py',
    '../_base_/datasets/camvid.py',
    '../_base_/schedules/muon_20k.py',
    '../_base_/default_runtime.py',
]

model = dict(
    data_preprocessor=dict(
        color_augments=[dict(type='BatchColorJitter', brightness=0.3)]
    ),
    decode_head=dict(
        num_classes=11,
        loss_decode=[
            dict(type='WeightedCrossEntropyLoss'),
            dict(type='MaskedDiceLoss'),
        ],
    ),
)
