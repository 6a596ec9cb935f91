# HANet's schedule. The optimizer is MMSeg's default: SGD, lr 0.01 and decay 5e-4.
_base_ = ['./poly.py']

# The gates' weight decay is 1e-4.
optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(gates=dict(decay_mult=0.2))))
train_cfg = dict(max_iters=40000, val_interval=4000)
default_hooks = dict(checkpoint=dict(interval=4000))
auto_scale_lr = dict(enable=False, base_batch_size=8)
