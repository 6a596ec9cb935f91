# HANet's augmentation and sampling. The data preprocessor adds color jitter and blur.
_base_ = ['mmseg::_base_/datasets/cityscapes.py']

dataset_type = 'RawCityscapesDataset'
crop_size = (768, 768)
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(
        type='RandomScaleCrop',
        crop_size=crop_size,
        ratio_range=(0.5, 2.0),
        interpolation='bicubic',
        pad_evenly=True,
    ),
    dict(type='PackSegInputsWithRows'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='PackSegInputs'),
]
img_ratios = [0.5, 1.0, 2.0]
_base_.tta_pipeline[1].transforms[0] = [
    dict(type='Resize', scale_factor=ratio, keep_ratio=True) for ratio in img_ratios
]
train_dataloader = dict(
    sampler=dict(type='ClassUniformSampler', tile=(1024, 1024)),
    dataset=dict(type=dataset_type, pipeline=train_pipeline),
)
val_dataloader = dict(dataset=dict(type=dataset_type, pipeline=test_pipeline))
test_dataloader = val_dataloader
val_evaluator = dict(type='ExactIoUMetric')
test_evaluator = val_evaluator
