"""Build verified AOTInductor libraries in a subprocess, and compute their cache key."""

import atexit
import contextlib
import functools
import hashlib
import inspect
import os
import pickle
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ...compat.inductor import CompiledLibrary, compile_library
from ...io.outputs import write_atomically
from ...runtime.concurrency import MAX_CALLERS
from ...runtime.exceptions import summarize_exception
from ...runtime.precision import has_fast_bfloat16
from ..forward_spec import ForwardSpec
from ..fused_forward import FusedForward
from ..model import InferenceModel
from ..verification import is_output_within_tolerance

_INDUCTOR_OPTIONS = {
    'freezing': True,
    'cpp.dynamic_threads': True,
    'assert_indirect_indexing': False,
}
_PACKAGE_DIRECTORY = Path(__file__).parents[2]


class BuildRequest(NamedTuple):
    network: InferenceModel
    spec: ForwardSpec
    #: The input for tracing and verification: uint8, as (1, H, W, 3).
    images: Tensor
    allow_reduced_precision: bool
    thread_count: int
    output_path: Path


def load_library(path: Path) -> CompiledLibrary:
    return CompiledLibrary(path, MAX_CALLERS)


def compute_model_fingerprint(network: InferenceModel, settings: object) -> str:
    """Hash `network`, `settings`, the source code, and the PyTorch and CPU versions."""
    cpu_info = Path('/proc/cpuinfo').read_text()
    cpu_flags = re.findall(r'(?m)^(?:flags|Features).*', cpu_info)[:1]
    digest = hashlib.sha256(repr((settings, torch.__version__, cpu_flags)).encode())
    for path in _list_source_files(network):
        digest.update(path.read_bytes())
    for name, module in network.named_modules():
        attributes = {
            key: value
            for key, value in vars(module).items()
            if isinstance(value, str | float | int | tuple | list | None)
        }
        digest.update(repr((name, type(module), attributes)).encode())
    for tensor in (*network.parameters(), *network.buffers()):
        digest.update(tensor.flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _list_source_files(network: InferenceModel) -> list[Path]:
    paths = set(_PACKAGE_DIRECTORY.rglob('*.py'))
    classes = {base for module in network.modules() for base in type(module).__mro__}
    for module_class in classes:
        with contextlib.suppress(TypeError, OSError):
            paths.add(Path(inspect.getfile(module_class)))
    return sorted(filter(Path.is_file, paths))


class BuildThread(threading.Thread):
    """Runs `request` in a subprocess, which is killed if this process exits first."""

    def __init__(self, request: BuildRequest) -> None:
        super().__init__(daemon=True)
        self._request = request
        #: Set if the thread ends without having written the library.
        self.failure_cause: str | None = None

    def run(self) -> None:
        try:
            payload = pickle.dumps(self._request)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            self.failure_cause = summarize_exception(error)
            return
        program = f'from {__name__} import serve_build_request; serve_build_request()'
        process = subprocess.Popen(
            [sys.executable, '-P', '-c', program],
            env={**os.environ, 'PYTHONPATH': os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        kill_process = functools.partial(os.killpg, process.pid, signal.SIGKILL)
        atexit.register(kill_process)
        output, _ = process.communicate(payload)
        atexit.unregister(kill_process)
        if process.returncode:
            lines = output.decode(errors='replace').strip().splitlines()
            self.failure_cause = (
                lines[-1] if lines else f'the compiler exited with {process.returncode}'
            )


def serve_build_request() -> None:
    """Build the request on stdin. On failure, print the cause as the last line."""
    request: BuildRequest = pickle.load(sys.stdin.buffer)
    torch.set_num_threads(request.thread_count)
    dtypes = [torch.float32]
    if request.allow_reduced_precision and has_fast_bfloat16('cpu'):
        dtypes.insert(0, torch.bfloat16)
    for dtype in dtypes:
        try:
            _build_library(request, dtype)
            return
        # Tracing and compiling raise exceptions with no common base class.
        except Exception as error:
            print(summarize_exception(error), flush=True)
    sys.exit(1)


@torch.no_grad()
def _build_library(request: BuildRequest, dtype: torch.dtype) -> None:
    spec, images = request.spec, request.images
    network = request.network.copy_with_dtype(dtype)
    library = compile_library(FusedForward(network, spec), images, _INDUCTOR_OPTIONS)
    with write_atomically(request.output_path) as temporary_path:
        temporary_path.write_bytes(library)
        output = load_library(temporary_path)(images)
        if not is_output_within_tolerance(
            request.network, network, spec, images, output
        ):
            raise ArithmeticError('its output differs from that of eager PyTorch')
