"""The GPU backend's batching and verification, with simulated graphs on the CPU."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from step_support import SimulatedGraph, build_small_segmentor

from mmseg_ext.inference.backends import cuda_graph
from mmseg_ext.inference.backends.base import BackendOptions
from mmseg_ext.inference.forward_spec import ForwardSpec, run_eager_forward


class MirroringGraph(SimulatedGraph):
    def __call__(self, images):
        return self.function(images.flip(2))


@pytest.mark.parametrize(
    ('graph_class', 'expected_name'),
    [(SimulatedGraph, 'CUDA graph'), (MirroringGraph, 'eager')],
)
def test_concurrent_calls_get_matching_masks(graph_class, expected_name, monkeypatch):
    monkeypatch.setattr(cuda_graph, 'GraphedFunction', graph_class)
    monkeypatch.setattr(torch.cuda, 'device', lambda _: contextlib.nullcontext())
    backend = cuda_graph.CudaGraphBackend(build_small_segmentor(), BackendOptions())
    spec = ForwardSpec((32, 32), (32, 32), (32, 32))
    images = torch.randint(256, (40, 32, 32, 3), dtype=torch.uint8)
    with ThreadPoolExecutor(7) as pool:
        masks = list(pool.map(lambda x: backend.run_batch(spec, x), images.split(1)))
    matches = torch.cat(masks) == run_eager_forward(backend.network, spec, images)
    assert matches.float().mean(dim=(1, 2)).min() > 0.98
    assert backend.name == expected_name
