_base_ = ['./adam_160k.py']

optimizer = dict(type='AdamW', lr=8e-3, weight_decay=0.02)
optim_wrapper = dict(optimizer=optimizer)
param_scheduler = [dict(type='WarmupPolyLR', warmup=0.05, power=0.9, by_epoch=False)]
train_cfg = dict(max_iters=20000, val_interval=2000)
default_hooks = dict(class_weights=dict(offset=1.1), checkpoint=dict(interval=2000))
