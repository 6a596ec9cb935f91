"""Replace upstream components in a config by their counterparts in this package.

Each function returns any other config, and any built component, unchanged.
"""

from mmengine.device import get_device

from ..config.traversal import get_type_name


def substitute_loop(loop: object, upstream_name: str) -> object:
    """Replace `ValLoop` or `TestLoop`, whose memory grows with classes times pixels."""
    if isinstance(loop, dict) and get_type_name(loop) in ('', upstream_name):
        return dict(loop, type=f'Fast{upstream_name}', _scope_='mmseg')
    return loop


def substitute_hook(hook: object) -> object:
    """Replace `CheckpointHook`, which removes old checkpoints before it saves."""
    if isinstance(hook, dict) and get_type_name(hook) == 'CheckpointHook':
        return dict(hook, type='SafeCheckpointHook', _scope_='mmseg')
    return hook


def substitute_optim_wrapper(wrapper: object) -> object:
    """Replace `AmpOptimWrapper` on a CPU, which it does not support."""
    if (
        isinstance(wrapper, dict)
        and get_type_name(wrapper) == 'AmpOptimWrapper'
        and get_device() == 'cpu'
    ):
        supported_keys = wrapper.keys() - {'loss_scale', 'dtype'}
        options = {key: wrapper[key] for key in supported_keys}
        return dict(options, type='CpuAmpOptimWrapper')
    return wrapper
