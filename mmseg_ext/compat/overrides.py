"""Override upstream behavior for the duration of one `with` block."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import torch
from mmengine.runner import checkpoint as mmengine_checkpoint


@contextmanager
def _replace_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def skip_cuda_device_selection() -> AbstractContextManager[None]:
    """Let `init_dist` run on a CPU. It calls `cuda.set_device` for every backend."""
    return _replace_attribute(torch.cuda, 'set_device', lambda _: None)


def skip_sync_batchnorm_conversion() -> AbstractContextManager[None]:
    """Keep `Runner.wrap_model` from converting a model a second time."""
    from mmengine.runner import runner

    return _replace_attribute(runner, 'convert_sync_batchnorm', lambda model, _: model)


def redirect_url_loading(load: Callable[[str], object]) -> AbstractContextManager[None]:
    """Load URLs with `load`. MMEngine caches truncated files, and unpickles them."""
    return _replace_attribute(
        mmengine_checkpoint, 'load_url', lambda url, **_: load(url)
    )


@contextmanager
def ignore_gradient_stride_warning() -> Iterator[None]:
    """Hide DDP's warning about the strides of channels-last 1x1 weight gradients.

    Their memory order is the same in both layouts, and no setting avoids the warning.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings('ignore', message='Grad strides do not match')
        yield
