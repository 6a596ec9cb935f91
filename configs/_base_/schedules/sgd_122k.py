# DCF-DeepLab's schedule: 500 epochs of VOC's 1,464 images, in batches of 6.
_base_ = ['./poly.py']

optimizer = dict(lr=0.001, weight_decay=1e-4)
optim_wrapper = dict(optimizer=optimizer)
train_cfg = dict(max_iters=122000, val_interval=12200)
default_hooks = dict(checkpoint=dict(interval=12200))
auto_scale_lr = dict(enable=False, base_batch_size=6)
