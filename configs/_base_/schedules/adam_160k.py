# The C-ENet paper names no optimizer or schedule. The optimizer and the class
# weights are ENet's, and the length and the poly decay are MMSeg's.
_base_ = ['./poly.py']

optimizer = dict(_delete_=True, type='Adam', lr=5e-4, weight_decay=2e-4)
optim_wrapper = dict(optimizer=dict(optimizer))
default_hooks = dict(class_weights=dict(type='ClassWeightHook', offset=1.02))
auto_scale_lr = dict(enable=False, base_batch_size=10)
