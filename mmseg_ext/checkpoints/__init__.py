"""The checkpoint format, and reading, validating and loading checkpoints."""

from .model_loading import load_model
from .pretrained import StrictPretrained

__all__ = ['StrictPretrained', 'load_model']
