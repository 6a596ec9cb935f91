"""Carry a data preprocessor's mean and std in the state dict.

They are stored only if they come from pretrained weights. Every loader, including
MMSeg's, then normalizes as in training, regardless of the config.
"""

from collections.abc import Sequence
from typing import Any

from mmseg.models import SegDataPreProcessor
from torch import Tensor, nn

#: The optional keys in a segmentor's state dict.
NORMALIZATION_KEYS = ('data_preprocessor.mean', 'data_preprocessor.std')


def set_persistent_normalization(
    preprocessor: SegDataPreProcessor, mean: Sequence[float], std: Sequence[float]
) -> None:
    """Set `mean` and `std`, in pixel values from 0 to 255, as persistent buffers."""
    for name, values in (('mean', mean), ('std', std)):
        tensor = getattr(preprocessor, name).new_tensor(values).view(-1, 1, 1)
        preprocessor.register_buffer(name, tensor, persistent=True)


def _load_from_state_dict(
    self: SegDataPreProcessor,
    state_dict: dict[str, Tensor],
    prefix: str,
    *args: Any,
    **kwargs: Any,
) -> None:
    if f'{prefix}mean' in state_dict and self._enable_normalize:
        self._non_persistent_buffers_set -= {'mean', 'std'}
    nn.Module._load_from_state_dict(self, state_dict, prefix, *args, **kwargs)


SegDataPreProcessor._load_from_state_dict = _load_from_state_dict
