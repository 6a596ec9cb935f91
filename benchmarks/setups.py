"""One model, batch and augmentation, set up as stock MMSeg, tuned stock, or ours."""

from pathlib import Path

import mmseg_ext

# isort: split
import mmseg
from mmengine.config import Config

UPSTREAM_CONFIGS = Path(mmseg.__file__).parent / '.mim/configs'
MODELS = {
    'cenet': mmseg_ext.config_path('cenet-ram-am_1xb10-20k_camvid-360x480'),
    'dcf': mmseg_ext.config_path('dcf-deeplab_1xb10-4k_camvid-360x480'),
    'hanet': mmseg_ext.config_path('hanet_r50-d16_1xb10-4k_camvid-360x480'),
    'fast-scnn': UPSTREAM_CONFIGS
    / 'fastscnn/fast_scnn_8xb4-160k_cityscapes-512x1024.py',
}
# The dataset's type, its directories, its classes, the image's size and the crop's.
DATASETS = {
    'camvid': ('CamVidDataset', ('train', 'trainannot'), 11, (480, 360), (360, 480)),
    'cityscapes': (
        'CityscapesDataset',
        ('leftImg8bit/train', 'gtFine/train'),
        19,
        (2048, 1024),
        (512, 1024),
    ),
}


def create_pipeline(setup, scale, crop, gated):
    """MMSeg's standard augmentation: scale, crop, flip and photometric distortion."""
    load = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
    scale_crop = dict(type='RandomScaleCrop', crop_size=crop, cat_max_ratio=0.75)
    if setup == 'ours':
        return [*load, scale_crop, dict(type='PackSegInputsWithRows')]
    resize = dict(
        type='RandomResize', scale=scale, ratio_range=(0.5, 2), keep_ratio=True
    )
    upstream_steps = [
        dict(type='RandomCrop', crop_size=crop, cat_max_ratio=0.75),
        dict(type='RandomFlip', prob=0.5),
    ]
    # The upstream crop cannot tell a gate where it lies.
    cropping = [dict(scale_crop, ratio_range=(1, 1))] if gated else upstream_steps
    color = dict(type='PhotoMetricDistortion')
    return [*load, resize, *cropping, color, dict(type='PackSegInputsWithRows')]


def create_model_config(name, setup, num_classes, crop):
    model = Config.fromfile(MODELS[name]).model
    model.backbone.pop('init_cfg', None)
    auxiliary = model.get('auxiliary_head') or []
    for head in [
        model.decode_head,
        *(auxiliary if isinstance(auxiliary, list) else [auxiliary]),
    ]:
        head.num_classes = num_classes
        if isinstance(head.loss_decode, list):
            head.loss_decode = head.loss_decode[0]
        if name != 'fast-scnn' and setup != 'ours':
            head.loss_decode.update(type='CrossEntropyLoss', avg_non_ignore=True)
    preprocessor = model.data_preprocessor
    preprocessor.pop('color_augments', None)
    preprocessor.update(type='SegDataPreProcessor', size=crop, size_divisor=None)
    if setup == 'ours':
        color = [dict(type='BatchPhotoMetricDistortion')]
        preprocessor.update(type='BatchSegDataPreProcessor', color_augments=color)
    # The models as the papers write them. Tuned stock keeps our rewrites.
    if setup == 'stock' and name == 'cenet':
        model.backbone.channels_last = model.decode_head.reorder_tail = False
    if setup == 'stock' and name == 'dcf':
        model.backbone.channels_last = model.decode_head.decoder.reorder = False
    return model


def write_config(path, model, dataset, setup, batch_size, workers, crop=None):
    """`setup` is 'stock', 'tuned' or 'ours'. All use AdamW and cross-entropy."""
    type_name, (images, masks), num_classes, scale, default_crop = DATASETS[dataset]
    crop = crop or default_crop
    cfg = Config.fromfile(MODELS['cenet'])
    cfg.model = create_model_config(model, setup, num_classes, crop)
    cfg.optim_wrapper.optimizer.type = 'AdamW'
    for loader in (cfg.train_dataloader, cfg.val_dataloader):
        loader.update(num_workers=workers, persistent_workers=workers > 0)
    cfg.train_dataloader.batch_size = batch_size
    cfg.train_dataloader.dataset.update(
        type=type_name,
        data_prefix=dict(img_path=images, seg_map_path=masks),
        pipeline=create_pipeline(setup, scale, crop, gated=model == 'hanet'),
    )
    del cfg.default_hooks.class_weights
    if setup != 'ours':
        cfg.runner_type = 'Runner'
        cfg.train_cfg.type, cfg.val_cfg.type = 'IterBasedTrainLoop', 'ValLoop'
        cfg.train_dataloader.pin_memory = setup == 'tuned'
    path.parent.mkdir(parents=True, exist_ok=True)
    cfg.dump(path)
    return path
