"""The table of backends, and the selection of one for a model and a device."""

import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import torch
from mmseg.models import BaseSegmentor

from .base import Backend, BackendOptions


@dataclass(frozen=True)
class BackendEntry:
    """A backend class, and the conditions under which it is selected.

    Args:
        module_name: A module of this package. It is imported on first use, so it
            may import an optional dependency.
        class_name: Its `Backend`. The constructor takes the model and
            `BackendOptions`.
        suffixes: The lowercase suffixes of the files that it opens, in which case
            the model is a `Path`. Without any, the model is a segmentor.
        device_type, platform: The required `torch.device.type` and `sys.platform`,
            for a backend that takes a segmentor.
        compiles: Skip the backend if the caller passes `compile=False`.
    """

    module_name: str
    class_name: str
    suffixes: tuple[str, ...] = ()
    device_type: str | None = None
    platform: str | None = None
    compiles: bool = False

    def supports_device(self, device: str) -> bool:
        """Return whether the backend runs on `device` on this platform."""
        is_platform_supported = self.platform in (None, sys.platform)
        device_type = torch.device(device).type
        return is_platform_supported and self.device_type in (None, device_type)

    def create_backend(
        self, model: Path | BaseSegmentor, options: BackendOptions
    ) -> Backend:
        module = import_module(f'.{self.module_name}', __package__)
        backend: Backend = getattr(module, self.class_name)(model, options)
        return backend


#: In order of preference.
BACKENDS = [
    BackendEntry('onnx_runtime', 'OnnxRuntimeBackend', suffixes=('.onnx',)),
    BackendEntry('cuda_graph', 'CudaGraphBackend', device_type='cuda', compiles=True),
    BackendEntry(
        'aot_inductor',
        'AotInductorBackend',
        device_type='cpu',
        platform='linux',
        compiles=True,
    ),
    BackendEntry('eager', 'EagerBackend'),
]


def list_exported_suffixes() -> list[str]:
    """Return the file suffixes that have a backend."""
    return [suffix for entry in BACKENDS for suffix in entry.suffixes]


def select_backend(
    model: Path | BaseSegmentor, device: str, *, compile: bool
) -> BackendEntry:
    """Return the first entry for `model`, an exported file or a segmentor."""
    if isinstance(model, Path):
        name = model.name.lower()
        return next(entry for entry in BACKENDS if name.endswith(entry.suffixes))
    return next(
        entry
        for entry in BACKENDS
        if not entry.suffixes
        and entry.supports_device(device)
        and (compile or not entry.compiles)
    )
