# What `make demo` trains, on the scenes of tools/make_demo_data.py.
_base_ = ['./cenet-ram-am_quick_camvid.py']

data_root = 'work_dirs/demo/data'
crop_size = (128, 128)
_base_.train_pipeline[2].update(crop_size=crop_size)
train_dataloader = dict(
    dataset=dict(data_root=data_root, pipeline=_base_.train_pipeline)
)
val_dataloader = dict(dataset=dict(data_root=data_root))
test_dataloader = val_dataloader
train_cfg = dict(max_iters=400)
default_hooks = dict(logger=dict(interval=40))
