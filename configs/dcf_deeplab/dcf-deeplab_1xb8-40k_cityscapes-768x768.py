_base_ = [
    '../_base_/models/dcf_deeplab.py',
    '../_base_/datasets/cityscapes_768x768.py',
    '../_base_/schedules/sgd_40k.py',
    '../_base_/default_runtime.py',
]

model = dict(
    data_preprocessor=dict(
        color_augments=[
            dict(
                type='BatchColorJitter', brightness=0.25, contrast=0.25, saturation=0.25
            )
        ]
    )
)
train_dataloader = dict(batch_size=8, num_workers=8)
