# A short run for a laptop's CPU.
_base_ = ['./cenet-ram-am_1xb10-20k_camvid-360x480.py']

# The model underfits in so few iterations, so dropout would only slow convergence.
model = dict(backbone=dict(dropout_ratios=(0.0, 0.0)))
crop_size = (192, 192)
_base_.train_pipeline[2].update(crop_size=crop_size, ratio_range=(0.75, 1.4))
# Data loader workers would compete with the model for CPU cores.
in_process = dict(num_workers=0, persistent_workers=False)
train_dataloader = dict(
    batch_size=6, dataset=dict(pipeline=_base_.train_pipeline), **in_process
)
val_dataloader = in_process
test_dataloader = in_process
auto_scale_lr = dict(base_batch_size=6)
train_cfg = dict(max_iters=8000)
default_hooks = dict(logger=dict(interval=100))
