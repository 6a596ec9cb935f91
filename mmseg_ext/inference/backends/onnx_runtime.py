"""Run an exported ONNX file with ONNX Runtime."""

import os
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from ...errors import InputError
from .base import BackendOptions
from .exported import ExportedGraphBackend

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_LOG_SEVERITY_ERROR = 3


class OnnxRuntimeBackend(ExportedGraphBackend):
    def __init__(self, path: Path, options: BackendOptions) -> None:
        self._session = _create_session(path, options.device)
        super().__init__(
            path,
            self._session.get_modelmeta().custom_metadata_map,
            [output.name for output in self._session.get_outputs()],
        )

    @property
    def name(self) -> str:
        return 'ONNX Runtime'

    def compute_output(
        self, output_name: str, images: NDArray[np.uint8]
    ) -> NDArray[np.generic]:
        return np.asarray(self._session.run([output_name], dict(image=images))[0])


def import_onnx_module(module_name: str) -> ModuleType:
    """Import a module of the 'onnx' extra, or raise `InputError`."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise InputError(
            f"ONNX files require the 'onnx' extra, and {module_name} is not installed. "
            'Run `pip install ".[onnx]"` in the checkout, or `pip install onnx '
            'onnxscript onnxruntime`. ONNX Runtime supports Python up to 3.14.'
        ) from error


def _create_session(path: Path, device: str) -> 'InferenceSession':
    onnxruntime = import_onnx_module('onnxruntime')
    device_type, _, device_index = device.partition(':')
    provider = f'{device_type.upper()}ExecutionProvider'
    if provider not in onnxruntime.get_available_providers():
        raise InputError(
            f"device='{device}' requires {provider}, which this ONNX Runtime lacks. "
            "Install onnxruntime-gpu, or use 'cpu'."
        )
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_SEVERITY_ERROR
    options.intra_op_num_threads = torch.get_num_threads()
    # Idle threads would spin on the cores that decode and write images.
    options.add_session_config_entry('session.force_spinning_stop', '1')
    provider_options = dict(device_id=int(device_index or 0))
    try:
        return onnxruntime.InferenceSession(
            os.fspath(path),
            options,
            [provider if device == 'cpu' else (provider, provider_options)],
        )
    # ONNX Runtime's exceptions have no common base class.
    except Exception as error:
        cause = 'is damaged, or is not ONNX' if path.is_file() else 'is not a file'
        raise InputError(f'{path} {cause}. Export the model again.') from error
