"""Light segmentation models for MMSegmentation. Importing this registers them."""

from importlib import import_module
from typing import TYPE_CHECKING

# MMSeg does not import until it is patched.
from . import compat

# isort: split
from . import checkpoints, datasets, engine, evaluation, inference, models
from .checkpoints import load_model
from .errors import InputError
from .evaluation import EvaluationResult
from .inference import Prediction, Predictor, predict_files
from .packaged import config_path
from .version import __version__

if TYPE_CHECKING:
    from .autoconfig import InitOptions, InitPlan, create_plan, write_plan
    from .checkpoints.hanet_conversion import convert_hanet_checkpoint
    from .engine.dataset_check import DatasetCheckResult, check_datasets
    from .engine.evaluation import evaluate_model
    from .engine.training import TrainingResult, train_model
    from .export.onnx import export_onnx

# The module of each name that is imported on first use.
_LAZY_EXPORTS = {
    'DatasetCheckResult': '.engine.dataset_check',
    'InitOptions': '.autoconfig',
    'InitPlan': '.autoconfig',
    'TrainingResult': '.engine.training',
    'check_datasets': '.engine.dataset_check',
    'convert_hanet_checkpoint': '.checkpoints.hanet_conversion',
    'create_plan': '.autoconfig',
    'evaluate_model': '.engine.evaluation',
    'export_onnx': '.export.onnx',
    'train_model': '.engine.training',
    'write_plan': '.autoconfig',
}

__all__ = [
    'DatasetCheckResult',
    'EvaluationResult',
    'InitOptions',
    'InitPlan',
    'InputError',
    'Prediction',
    'Predictor',
    'TrainingResult',
    '__version__',
    'check_datasets',
    'checkpoints',
    'compat',
    'config_path',
    'convert_hanet_checkpoint',
    'create_plan',
    'datasets',
    'engine',
    'evaluate_model',
    'evaluation',
    'export_onnx',
    'inference',
    'load_model',
    'models',
    'predict_files',
    'train_model',
    'write_plan',
]


def __getattr__(name: str) -> object:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
    return getattr(import_module(_LAZY_EXPORTS[name], __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_EXPORTS})
