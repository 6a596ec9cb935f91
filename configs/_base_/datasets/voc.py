_base_ = ['mmseg::_base_/datasets/pascal_voc12.py']

dataset_type = 'RawVOCDataset'
crop_size = (480, 480)
# The shorter edge is 520 pixels, in training and in validation.
scale = (2080, 520)
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='RandomScaleCrop', crop_size=crop_size, scale=scale, ratio_range=(1, 1)),
    dict(type='PackSegInputsWithRows'),
]
_base_.test_pipeline[1].update(scale=scale)
train_dataloader = dict(
    batch_size=6, dataset=dict(type=dataset_type, pipeline=train_pipeline)
)
val_dataloader = dict(dataset=dict(type=dataset_type, pipeline=_base_.test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(type='ExactIoUMetric')
test_evaluator = val_evaluator
