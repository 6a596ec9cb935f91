# The C-ENet paper's Cityscapes protocol, on BDD100K.
_base_ = ['./cityscapes_half.py']

dataset_type = 'RawBDD100KDataset'
data_root = 'data/bdd100k/'
crop_size = (360, 640)
_base_.train_pipeline[2].scale = _base_.test_pipeline[1].scale = crop_size[::-1]
train_dataloader = dict(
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
