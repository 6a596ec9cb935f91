# cenet-ram-am-camvid: the quick run, continued on larger and more varied crops.
_base_ = ['./cenet-ram-am_quick_camvid.py']

load_from = 'work_dirs/cenet-ram-am_quick_camvid/iter_8000.pth'
# Color casts simulate other cameras, because CamVid was recorded with only one.
jitter = dict(
    type='BatchColorJitter',
    brightness=0.4,
    contrast=0.3,
    saturation=0.4,
    gamma=0.3,
    cast=0.15,
)
model = dict(data_preprocessor=dict(color_augments=[jitter]))
crop_size = (256, 256)
_base_.train_pipeline[2].update(crop_size=crop_size, ratio_range=(0.75, 1.7))
train_dataloader = dict(batch_size=5, dataset=dict(pipeline=_base_.train_pipeline))
auto_scale_lr = dict(base_batch_size=5)
optim_wrapper = dict(optimizer=dict(lr=6e-3, weight_decay=0.04))
param_scheduler = [dict(type='WarmupPolyLR', warmup=0.01, power=1.0, by_epoch=False)]
train_cfg = dict(max_iters=24000, val_interval=4000)
