"""Compile and load AOTInductor libraries, which requires private PyTorch APIs."""

import ctypes
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

_get_capsule_pointer = ctypes.PYFUNCTYPE(
    ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)(('PyCapsule_GetPointer', ctypes.pythonapi))
_create_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ('PyCapsule_New', ctypes.pythonapi)
)


class CompiledLibrary:
    """A CPU library with one input and one output, called through its C interface.

    PyTorch's loader holds the GIL during a call, which serializes threads.

    Args:
        max_concurrent_calls: The number of model instances to allocate.

    Raises:
        OSError: The file at `path` cannot be loaded.
    """

    def __init__(self, path: Path, max_concurrent_calls: int) -> None:
        self._library = ctypes.CDLL(str(path))
        self._container = ctypes.c_void_p()
        if self._library.AOTInductorModelContainerCreateWithDevice(
            ctypes.byref(self._container),
            ctypes.c_size_t(max_concurrent_calls),
            b'cpu',
            None,
        ):
            raise OSError(f'{path} failed to initialize')

    def __call__(self, tensor: Tensor) -> Tensor:
        aoti = torch._C._aoti
        capsule = aoti.unsafe_alloc_void_ptr_from_tensor(tensor.contiguous())
        input_handle = ctypes.c_void_p(_get_capsule_pointer(capsule, None))
        output_handle, handle_count = ctypes.c_void_p(), ctypes.c_size_t(1)
        if self._library.AOTInductorModelContainerRun(
            self._container,
            ctypes.byref(input_handle),
            handle_count,
            ctypes.byref(output_handle),
            handle_count,
            None,
            None,
        ):
            raise RuntimeError('The compiled model failed. Pass compile=False.')
        capsule = _create_capsule(output_handle, None, None)
        return aoti.alloc_tensor_by_stealing_from_void_ptr(capsule)

    def __del__(self) -> None:
        if getattr(self, '_container', None):
            self._library.AOTInductorModelContainerDelete(self._container)


def compile_library(
    module: nn.Module, example_input: Tensor, inductor_options: Mapping[str, object]
) -> bytes:
    """Return a shared library that runs `module` at the shape of `example_input`."""
    program = torch.export.export(module, (example_input,))
    with tempfile.TemporaryDirectory() as directory:
        package_path = torch._inductor.aoti_compile_and_package(
            program,
            package_path=f'{directory}/model.pt2',
            inductor_configs=dict(inductor_options),
        )
        with zipfile.ZipFile(package_path) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith('.so'))
            return archive.read(name)


def force_contiguous(tensor: Tensor) -> Tensor:
    """Return `tensor` in a contiguous layout that Inductor may not change."""
    from torch._inductor.inductor_prims import force_stride_order

    tensor = tensor.contiguous()
    constrained: Tensor = force_stride_order(tensor, tensor.stride())
    return constrained
