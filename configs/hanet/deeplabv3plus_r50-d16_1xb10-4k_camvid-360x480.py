_base_ = [
    '../_base_/models/deeplabv3plus_r50-d16.py',
    '../_base_/datasets/camvid.py',
    '../_base_/schedules/sgd_40k.py',
    '../_base_/default_runtime.py',
]

model = dict(decode_head=dict(num_classes=11), auxiliary_head=dict(num_classes=11))
train_dataloader = dict(sampler=dict(type='ClassUniformSampler', tile=(360, 240)))
train_cfg = dict(max_iters=4000, val_interval=2000)
auto_scale_lr = dict(base_batch_size=10)
