_base_ = ['mmseg::_base_/default_runtime.py']

custom_imports = dict(imports=['mmseg_ext'])
runner_type = 'SegRunner'
# This applies only to training on several GPUs.
sync_bn = 'torch'
randomness = dict(seed=0)
