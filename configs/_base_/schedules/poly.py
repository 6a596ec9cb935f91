# MMSeg's schedule, with the fast loops and a decay that follows train_cfg.max_iters.
_base_ = ['mmseg::_base_/schedules/schedule_160k.py']

param_scheduler = [dict(type='WarmupPolyLR', power=0.9, by_epoch=False)]
train_cfg = dict(type='FastTrainLoop')
val_cfg = dict(type='FastValLoop')
test_cfg = dict(type='FastTestLoop')
default_hooks = dict(
    # MMSeg's test.py ignores runner_type, and gets these through the config.
    checkpoint_guard=dict(type='CheckpointGuardHook'),
    class_count=dict(type='ClassCountHook'),
    data_check=dict(type='DataCheckHook'),
    visualization=dict(interval=1),
)
