# HANet's Cityscapes augmentation and sampling, on BDD100K.
_base_ = ['./cityscapes_768x768.py']

dataset_type = 'RawBDD100KDataset'
data_root = 'data/bdd100k/'
crop_size = (608, 608)
_base_.train_pipeline[2].crop_size = crop_size
train_dataloader = dict(
    sampler=dict(tile=(720, 640)),
    dataset=dict(
        type=dataset_type,
        data_root=data_root,
        data_prefix=dict(
            img_path='images/10k/train', seg_map_path='labels/sem_seg/masks/train'
        ),
        pipeline=_base_.train_pipeline,
    ),
)
val_dataloader = dict(
    dataset=dict(
        type=dataset_type,
        data_root=data_root,
        data_prefix=dict(
            img_path='images/10k/val', seg_map_path='labels/sem_seg/masks/val'
        ),
        pipeline=_base_.test_pipeline,
    ),
)
test_dataloader = val_dataloader
