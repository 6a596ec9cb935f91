"""Check and adjust a config for `FastTrainLoop`."""

from typing import Any

from mmengine.device import get_device
from mmengine.model import BaseModel
from mmseg.models import SegDataPreProcessor

from ...config.traversal import get_type_name
from ...errors import InputError
from ...models import BatchSegDataPreProcessor
from ...runtime.precision import has_fast_bfloat16
from .executors.parameter_update import FUSED_OPTIMIZERS


def optimize_wrapper_config(config: dict[str, Any], bfloat16: bool | None) -> None:
    """Select the fused optimizer, and bfloat16 for `--amp` on a GPU that has it."""
    optimizer = config.get('optimizer') or {}
    if (
        get_device() in ('cpu', 'cuda')
        and get_type_name(optimizer) in [cls.__name__ for cls in FUSED_OPTIMIZERS]
        and 'foreach' not in optimizer
    ):
        optimizer.setdefault('fused', True)
    # bfloat16 needs no gradient scaler, which would rule out a CUDA graph.
    if (
        get_type_name(config) == 'AmpOptimWrapper'
        and config.keys().isdisjoint({'dtype', 'loss_scale', 'use_fsdp'})
        and bfloat16 is not False
        and get_device() == 'cuda'
        and has_fast_bfloat16('cuda')
    ):
        config['type'] = 'OptimWrapper'


def require_default_training(dataloader: object, model: BaseModel) -> None:
    """Refuse custom components that this loop would replace, and so skip."""
    preprocessor = model.data_preprocessor
    is_default = (
        isinstance(dataloader, dict)
        and 'collate_fn' not in dataloader
        and 'worker_init_fn' not in dataloader
        and type(preprocessor) in (SegDataPreProcessor, BatchSegDataPreProcessor)
        and not preprocessor.batch_augments
        and type(model).train_step is BaseModel.train_step
    )
    if not is_default:
        raise InputError(
            "FastTrainLoop requires MMSeg's default train_step, collate_fn, "
            'worker_init_fn and SegDataPreProcessor. Set '
            "train_cfg.type='IterBasedTrainLoop'."
        )
