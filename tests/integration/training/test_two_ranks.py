"""The device source and the graph executor on two ranks. Each rank runs this file."""

import logging
import os
import sys

import pytest
import torch
from batch_source_support import (
    CROP,
    assert_batches_match,
    create_source,
    write_samples,
)
from mmengine.dist import get_dist_info
from mmengine.optim import build_optim_wrapper
from step_support import SimulatedGraph, build_small_segmentor
from support import ROOT, create_random_batch, run_python
from torch.nn.parallel import DistributedDataParallel

from mmseg_ext.compat.training_state import get_unsynchronized_buffer_options
from mmseg_ext.datasets.loading.collation import Padding, collate_samples
from mmseg_ext.engine.loops.executors import (
    CudaGraphExecutor,
    EagerExecutor,
    LossFunction,
    cuda_graph,
)
from mmseg_ext.engine.objectives.supervised import SupervisedObjective


@pytest.mark.distributed
@pytest.mark.slow
def test_two_gloo_ranks_shard_data_and_average_gradients(tmp_path, port):
    write_samples(tmp_path, 130)
    launcher = '-m', 'torch.distributed.run', '--nproc-per-node=2'
    search_path = f'{ROOT}{os.pathsep}{ROOT / "tests"}'
    run_python(*launcher, f'--master-port={port}', __file__, tmp_path, path=search_path)
    total_bytes = create_source(tmp_path, [CROP], 'cpu').byte_count
    shard_bytes = [int((tmp_path / f'{rank}.txt').read_text()) for rank in range(2)]
    assert sum(shard_bytes) == total_bytes
    assert max(shard_bytes) < 0.6 * total_bytes


def assert_graph_executor_matches_ddp():
    """Train with shapes that differ by rank, so that ranks capture at other steps."""
    rank, states = get_dist_info()[0], []
    cuda_graph.GraphedFunction = SimulatedGraph
    for is_graphed in (False, True):
        torch.manual_seed(0)
        objective = SupervisedObjective(build_small_segmentor())
        wrapper = build_optim_wrapper(
            objective,
            dict(optimizer=dict(type='SGD', lr=0.1, momentum=0.9, fused=True)),
        )
        loss_function = LossFunction(objective, logging.getLogger(__name__))
        if is_graphed:
            executor = CudaGraphExecutor(loss_function, wrapper)
        else:
            parallel = DistributedDataParallel(
                loss_function, **get_unsynchronized_buffer_options()
            )
            executor = EagerExecutor(parallel, wrapper, parallel)
        torch.manual_seed(rank)
        for step in range(9):
            samples = create_random_batch((16, 16 + 8 * rank * (step % 2)), 11)
            samples = [
                dict(zip(samples, row, strict=True))
                for row in zip(*samples.values(), strict=True)
            ]
            executor.run_step(
                objective.prepare_batch(collate_samples(samples, Padding()))
            )
        states.append(objective.state_dict())
    assert SimulatedGraph.replay_count >= 5
    torch.testing.assert_close(*states, atol=1e-4, rtol=1e-3)


if __name__ == '__main__':
    from mmengine.registry import init_default_scope

    init_default_scope('mmseg')
    torch.distributed.init_process_group('gloo')
    root = sys.argv[1]
    source = create_source(root, [CROP], 'cpu')
    expected = create_source(root, [CROP]).iter_batches(0)
    assert_batches_match(source.iter_batches(0), expected, tolerance=1)
    with open(f'{root}/{get_dist_info()[0]}.txt', 'w') as file:
        file.write(str(source.byte_count))
    assert_graph_executor_matches_ddp()
    torch.distributed.destroy_process_group()
