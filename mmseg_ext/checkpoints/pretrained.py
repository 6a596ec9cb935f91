"""Initialize a backbone from pretrained weights that match it completely."""

import re
from pathlib import Path

import huggingface_hub
from mmengine.logging import print_log
from mmseg.registry import WEIGHT_INITIALIZERS
from torch import Tensor, nn

from ..errors import InputError
from ..runtime.exceptions import summarize_exception
from .format import get_state_dict
from .reader import read_checkpoint
from .validation import validate_state_dict

_HUB_NAME = re.compile(r'timm/[\w.-]+(?<!\.pth)(?<!\.pt)(?<!\.safetensors)')
# The layers of an image classifier that follow its last feature map.
_CLASSIFIER_PREFIXES = ('fc.', 'classifier.', 'head.', 'conv_head.', 'bn2.')
_MIT_STEM_INDICES = dict(conv1=0, bn1=1, conv2=3, bn2=4, conv3=6, bn3=7)
_TORCHVISION_MOBILENET_EPS = 1e-3


@WEIGHT_INITIALIZERS.register_module()
class StrictPretrained:
    """Load weights like MMEngine's `Pretrained`, but reject a partial match.

    Args:
        checkpoint: A file, a URL that MMEngine supports, or 'timm/NAME' on the
            Hugging Face hub. From a segmentor's checkpoint, the backbone is loaded.
    """

    def __init__(self, checkpoint: str) -> None:
        self.checkpoint = str(checkpoint)

    def __call__(self, module: nn.Module) -> None:
        target = getattr(module, 'timm_model', module)
        state_dict = _extract_backbone(_fetch_state_dict(self.checkpoint))
        state_dict = _convert_layout(state_dict, target)
        # Old files lack these counters, which are not learned.
        for key, tensor in target.state_dict().items():
            if key.endswith('num_batches_tracked'):
                state_dict[key] = tensor
        remedy = "Set the backbone's init_cfg.checkpoint to weights of that backbone."
        validate_state_dict(target, state_dict, self.checkpoint, remedy)
        target.load_state_dict(state_dict)
        # MMEngine next initializes every child that is not marked as initialized.
        for child in module.children():
            child.is_init = True  # type: ignore[assignment]
        print_log(f'Loaded every backbone weight from {self.checkpoint}', 'current')


def is_hub_name(source: str) -> bool:
    """Return whether `source` has the form 'timm/NAME' and is not a local path."""
    return bool(_HUB_NAME.fullmatch(source)) and not Path(source).exists()


def _fetch_state_dict(source: str) -> dict[str, Tensor]:
    try:
        path = source
        if is_hub_name(source):
            path = huggingface_hub.hf_hub_download(source, 'model.safetensors')
        return get_state_dict(read_checkpoint(path))
    # The errors of the hub, urllib and safetensors have no common base class.
    except Exception as error:
        raise InputError(
            f'Cannot load the pretrained weights {source}: '
            f'{summarize_exception(error)}\nSet model.backbone.init_cfg.checkpoint to '
            'a local file, or train from scratch with model.backbone.init_cfg=None.'
        ) from error


def _extract_backbone(state_dict: dict[str, Tensor]) -> dict[str, Tensor]:
    for prefix in ('backbone.', 'timm_model.', 'features.'):
        nested = {
            key.removeprefix(prefix): tensor
            for key, tensor in state_dict.items()
            if key.startswith(prefix)
        }
        state_dict = nested or state_dict
    return state_dict


def _convert_layout(
    state_dict: dict[str, Tensor], target: nn.Module
) -> dict[str, Tensor]:
    """Rename the keys of `state_dict` for `target`, and drop any classifier."""
    expected = target.state_dict()
    if '0.0.weight' in state_dict and 'conv_stem.weight' in expected:
        return _convert_torchvision_mobilenet(state_dict, target)
    if 'conv3.weight' in state_dict and 'stem.0.weight' in expected:
        state_dict = {
            _convert_mit_stem_key(key): tensor for key, tensor in state_dict.items()
        }
    return {
        key: tensor
        for key, tensor in state_dict.items()
        if key in expected or not key.startswith(_CLASSIFIER_PREFIXES)
    }


def _convert_mit_stem_key(key: str) -> str:
    layer, _, suffix = key.partition('.')
    if layer not in _MIT_STEM_INDICES:
        return key
    return f'stem.{_MIT_STEM_INDICES[layer]}.{suffix}'


def _convert_torchvision_mobilenet(
    state_dict: dict[str, Tensor], target: nn.Module
) -> dict[str, Tensor]:
    """Rename by position: timm's MobileNetV3 has the same tensors in the same order."""
    expected_keys = list(target.state_dict())
    expected_suffixes, loaded_suffixes = (
        [key.rpartition('.')[2] for key in keys] for keys in (expected_keys, state_dict)
    )
    if expected_suffixes != loaded_suffixes:
        return state_dict
    renamed = dict(zip(expected_keys, state_dict.values(), strict=True))
    for name, module in target.named_modules():
        if hasattr(module, 'running_var'):
            key = f'{name}.running_var'
            renamed[key] = renamed[key] + (_TORCHVISION_MOBILENET_EPS - module.eps)
    return renamed
