# For a model that starts from ImageNet weights, on a small dataset.
_base_ = ['./adamw_20k.py']

# The new layers use C-ENet's learning rate, and the backbone a tenth of it.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))))
train_cfg = dict(max_iters=4000)
