# A short run for a CPU. The crops stay large, or dilation 18 would read only padding.
_base_ = ['./dcf-deeplab_1xb10-4k_camvid-360x480.py']

crop_size = (352, 352)
_base_.train_pipeline[2].update(crop_size=crop_size, ratio_range=(0.95, 1.5))
in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(
    batch_size=4, dataset=dict(pipeline=_base_.train_pipeline), **in_process
)
val_dataloader = in_process
test_dataloader = in_process
auto_scale_lr = dict(base_batch_size=4)
train_cfg = dict(max_iters=2000, val_interval=500)
default_hooks = dict(class_weights=dict(offset=1.05))
