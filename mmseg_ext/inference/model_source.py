"""Classify the MODEL argument of a command or of `Predictor`."""

import enum
from dataclasses import dataclass
from pathlib import Path

import torch
from mmseg.models import BaseSegmentor
from torch import nn

from ..checkpoints.model_loading import build_model, load_model
from ..config.loading import read_config_file
from ..errors import InputError
from ..io.images import IMAGE_SUFFIXES
from ..io.video import VIDEO_SUFFIXES
from ..packaged import list_shipped_models
from ..runtime.allocator import reuse_freed_memory
from .backends.registry import list_exported_suffixes

_CHECKPOINT_SUFFIXES = ('.pth', '.pt', '.safetensors')


class ModelFormat(enum.Enum):
    SEGMENTOR = enum.auto()
    CHECKPOINT = enum.auto()
    #: A config, whose segmentor gets random weights.
    CONFIG = enum.auto()
    #: A file whose suffix a backend has registered.
    EXPORTED = enum.auto()


@dataclass(frozen=True)
class ModelSource:
    """A classified model argument, with the `load_model` options that apply to it."""

    format: ModelFormat
    model: str | Path | BaseSegmentor
    config: str | Path | None = None
    allow_imports: bool = False

    def load_segmentor(self) -> BaseSegmentor:
        """Return the PyTorch model. An exported file raises `InputError`."""
        match self.format:
            case ModelFormat.SEGMENTOR:
                return self.model
            case ModelFormat.CHECKPOINT:
                return load_model(self.model, 'cpu', self.allow_imports, self.config)
            case ModelFormat.CONFIG:
                reuse_freed_memory()
                torch.manual_seed(0)
                return build_model(read_config_file(self.model))
            case ModelFormat.EXPORTED:
                raise InputError(
                    f'{self.model} is already exported. Pass its checkpoint instead.'
                )


def resolve_model_source(
    model: str | Path | BaseSegmentor,
    *,
    config: str | Path | None = None,
    allow_imports: bool = False,
    accept_config: bool = False,
) -> ModelSource:
    """Classify `model` by its type and name, without reading it.

    Args:
        config, allow_imports: As for `load_model`.
        accept_config: Treat a name that is not recognizably a checkpoint or an
            exported file as a config, unless `config` is given.
    """
    if isinstance(model, nn.Module):
        return ModelSource(ModelFormat.SEGMENTOR, model)
    suffix, exported_suffixes = Path(model).suffix.lower(), list_exported_suffixes()
    if str(model).lower().endswith(tuple(exported_suffixes)):
        return ModelSource(ModelFormat.EXPORTED, Path(model).expanduser())
    is_checkpoint = (
        config or suffix in _CHECKPOINT_SUFFIXES or str(model) in list_shipped_models()
    )
    if accept_config and not is_checkpoint:
        return ModelSource(ModelFormat.CONFIG, model)
    if suffix in ('.py', *IMAGE_SUFFIXES, *VIDEO_SUFFIXES):
        raise InputError(
            f'{model} is not a model. The first argument must be a checkpoint, a '
            f'shipped model or an exported file ({", ".join(exported_suffixes)}).'
        )
    return ModelSource(ModelFormat.CHECKPOINT, model, config, allow_imports)
