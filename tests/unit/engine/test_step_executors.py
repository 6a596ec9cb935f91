"""The `Objective` and `StepExecutor` contracts, as far as a CPU can check them."""

import contextlib
import functools
import logging

import pytest
import torch
import torch.nn.functional as F
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmseg.registry import MODELS
from step_support import IncompleteGraph, SimulatedGraph, build_small_segmentor
from support import FAST_SCNN, QUICK_CONFIG, create_random_batch
from torch.utils._python_dispatch import TorchDispatchMode

from mmseg_ext import config_path
from mmseg_ext.datasets.loading.collation import Padding, collate_samples
from mmseg_ext.engine.loops.executors import (
    CudaGraphExecutor,
    EagerExecutor,
    LossFunction,
    cuda_graph,
)
from mmseg_ext.engine.loops.executors.parameter_update import ParameterUpdate
from mmseg_ext.engine.loops.step_planning import CompilingExecutor
from mmseg_ext.engine.objectives.distillation import Distillation, DistillationObjective
from mmseg_ext.engine.objectives.supervised import (
    DataSampleObjective,
    SupervisedObjective,
    has_default_loss,
)
from mmseg_ext.engine.objectives.teacher import SegmentorTeacher
from mmseg_ext.models.layers import resize
from mmseg_ext.runtime.cuda_graph import GraphedFunction
from mmseg_ext.runtime.state_guard import StateGuard

GATED = config_path('hanet_cenet-ram-am_1xb10-20k_camvid-360x480')
FAMILIES = dict(
    cenet=config_path('cenet-ram-am_shipped_camvid'),
    enet=config_path('enet_1xb10-20k_camvid-360x480'),
    dcf_deeplab=config_path('dcf-deeplab_1xb10-4k_camvid-360x480'),
    hanet=config_path('hanet_m-v2-d16_4xb2-40k_cityscapes-768x768'),
    fast_scnn=FAST_SCNN,
)
OPTIMIZERS = dict(
    sgd=dict(type='SGD', lr=0.05, momentum=0.9, weight_decay=0.01, fused=True),
    adam=dict(type='Adam', lr=0.01, eps=1e-2, fused=True),
    muon=dict(type='MuonAdamW', lr=0.01, eps=1e-2, weight_decay=0.1, fused=True),
    rmsprop=dict(type='RMSprop', lr=0.001, eps=1e-2),
)


def build_segmentor(path):
    model = revert_sync_batchnorm(MODELS.build(Config.fromfile(path).model))
    model.dataset_meta = None
    return model


def create_batch(seed=0):
    """Return two 64x64 samples, of which one is padded and one is a crop."""
    torch.manual_seed(seed)
    batches = (
        create_random_batch((64, 64), 11, 1),
        create_random_batch((50 + seed, 40), 11, 1),
    )
    samples = [{key: items[0] for key, items in batch.items()} for batch in batches]
    samples[0]['data_samples'].set_metainfo(dict(row_span=(seed, 50, 100)))
    return collate_samples(samples, Padding(size=(64, 64)))


def create_loss_function(objective):
    return LossFunction(objective, logging.getLogger(__name__))


class KernelRecorder(TorchDispatchMode):
    """Records each operator with its shapes and its non-tensor arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        arguments = torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda tensor: tuple(tensor.shape), (args, kwargs)
        )
        if operator.namespace == 'aten':
            self.calls.append((operator, arguments))
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize('family', FAMILIES)
def test_supervised_objective_matches_model_loss(family):
    model = build_segmentor(FAMILIES[family]).eval()
    assert has_default_loss(model)

    def compute_terms(objective):
        batch = objective.prepare_batch(create_batch())
        return {name: term.item() for name, term in objective(batch).items()}

    expected = compute_terms(DataSampleObjective(model, model))
    assert compute_terms(SupervisedObjective(model)) == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize('family', [*FAMILIES, 'distillation'])
def test_step_launches_identical_kernels_for_every_batch(family, monkeypatch):
    # Meta tensors hold no values, so any synchronization or dynamic shape raises.
    monkeypatch.setattr(torch, 'autocast', lambda *_, **__: contextlib.nullcontext())
    model = build_segmentor(FAMILIES.get(family, QUICK_CONFIG)).to('meta')
    objective = SupervisedObjective(model)
    if family == 'distillation':
        teacher = SegmentorTeacher(build_segmentor(GATED), torch.device('meta'))
        objective = DistillationObjective(model, Distillation(teacher, 2, 1))
    loss_function, traces = create_loss_function(objective), []
    for seed in (1, 2):
        batch = objective.prepare_batch(create_batch(seed))
        assert 'metas' not in batch
        model.zero_grad()
        with KernelRecorder() as recorder:
            loss_function(batch)[0].backward()
        traces.append(recorder.calls)
    assert len(traces[0]) > 500
    assert traces[0] == traces[1]


@pytest.mark.parametrize('name', ['sgd', 'adam', 'muon'])
def test_parameter_update_passes_learning_rate_as_tensor(name):
    model = torch.nn.Conv2d(8, 8, 3)
    wrapper = build_optim_wrapper(
        model, dict(optimizer=dict(OPTIMIZERS[name]), clip_grad=dict(max_norm=0.1))
    )
    update, traces = ParameterUpdate(wrapper), []
    for learning_rate in (0.1, 0.2, 0.3):
        model(torch.randn(1, 8, 5, 5)).sum().backward()
        wrapper.optimizer.param_groups[0]['lr'] = learning_rate
        rates = update.get_learning_rates()
        with KernelRecorder() as recorder:
            update.update_parameters(*rates)
        traces.append(recorder.calls)
    assert traces[1] == traces[2]
    assert torch.ops.aten._local_scalar_dense.default not in [c[0] for c in traces[2]]


def train_small_model(create_executor, optimizer='sgd', accumulation_count=1):
    """Return the state after 9 steps with dropout, clipping and a decaying rate."""
    torch.manual_seed(0)
    model = build_small_segmentor()
    config = dict(
        optimizer=dict(OPTIMIZERS[optimizer]),
        accumulative_counts=accumulation_count,
        clip_grad=dict(max_norm=1),
        paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.1))),
    )
    wrapper = build_optim_wrapper(model, config)
    wrapper.initialize_count_status(model, 0, 9)
    objective = SupervisedObjective(model)
    executor = create_executor(create_loss_function(objective), wrapper)
    for seed in range(9):
        executor.run_step(objective.prepare_batch(create_batch(seed)))
        for group in wrapper.optimizer.param_groups:
            group['lr'] *= 0.8
    return model.state_dict()


def create_eager_executor(loss_function, wrapper):
    return EagerExecutor(loss_function, wrapper, loss_function)


@pytest.mark.parametrize(
    ('optimizer', 'accumulation_count'),
    [('sgd', 1), ('sgd', 2), ('adam', 1), ('muon', 2), ('rmsprop', 1)],
)
@pytest.mark.parametrize(
    ('graph_class', 'fallback_cause'),
    [
        (SimulatedGraph, None),
        (IncompleteGraph, 'a replay differs'),
        (GraphedFunction, 'the device is cpu'),
    ],
)
def test_graph_executor_matches_eager_executor(
    optimizer, accumulation_count, graph_class, fallback_cause, caplog, monkeypatch
):
    caplog.set_level(logging.INFO, __name__)
    monkeypatch.setattr(cuda_graph, 'GraphedFunction', graph_class)
    monkeypatch.setattr(SimulatedGraph, 'replay_count', 0)
    torch.testing.assert_close(
        train_small_model(CudaGraphExecutor, optimizer, accumulation_count),
        train_small_model(create_eager_executor, optimizer, accumulation_count),
        atol=1e-4,
        rtol=1e-3,
    )
    if fallback_cause:
        assert f'without cuda_graph: {fallback_cause}' in caplog.text
    else:
        assert SimulatedGraph.replay_count >= 3
        assert 'without' not in caplog.text


@pytest.mark.parametrize(
    ('step_count', 'backend', 'expected_message'),
    [
        (10, None, None),
        (10**9, lambda forward, batch: forward(batch), 'Compiling'),
        (10**9, lambda forward, batch: 1 / 0, 'without compile: division by zero'),
        (
            10**9,
            lambda forward, batch: {k: 2 * v for k, v in forward(batch).items()},
            'without compile: it gives',
        ),
    ],
)
def test_compiling_executor_keeps_training_unchanged(
    step_count, backend, expected_message, caplog, monkeypatch
):
    caplog.set_level(logging.INFO, __name__)
    monkeypatch.setattr(torch, 'compile', lambda f, **_: functools.partial(backend, f))

    def create_executor(loss_function, wrapper):
        eager = create_eager_executor(loss_function, wrapper)
        return CompilingExecutor(eager, loss_function, wrapper, step_count)

    torch.testing.assert_close(
        train_small_model(create_executor),
        train_small_model(create_eager_executor),
        atol=0,
        rtol=0,
    )
    assert expected_message in caplog.messages[-1] if backend else not caplog.messages


@pytest.mark.parametrize(
    'change',
    [
        lambda model, _: model[0].requires_grad_(False),
        lambda model, _: model[1].eval(),
        lambda model, _: setattr(model[1], 'momentum', 0.5),
        lambda model, _: setattr(model[1], 'running_mean', torch.ones(4)),
        lambda model, _: model[0].register_forward_hook(print),
        lambda _, optimizer: optimizer.param_groups[0].update(momentum=0.5),
    ],
)
def test_state_guard_detects_change_once(change):
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 1), torch.nn.BatchNorm2d(4))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    guard = StateGuard(model, optimizer)
    model(torch.randn(2, 3, 4, 4))
    model.eval().train()
    optimizer.param_groups[0]['lr'] = 0.01
    assert not guard.detect_change()
    change(model, optimizer)
    assert [guard.detect_change(), guard.detect_change()] == [True, False]


def test_static_color_jitter_matches_branching_form(monkeypatch):
    jitter = build_segmentor(FAMILIES['cenet']).data_preprocessor.color_augments[0]
    images, parameters = 255 * torch.rand(3, 3, 8, 8), jitter.sample_parameters(3)
    expected = jitter.apply_parameters(images, parameters)
    monkeypatch.setattr(torch.compiler, 'is_compiling', lambda: True)
    assert torch.equal(jitter.apply_parameters(images, parameters), expected)


@pytest.mark.parametrize('align_corners', [False, True])
@pytest.mark.parametrize('input_size', [(1, 1), (3, 7), (12, 5), (23, 30)])
def test_gathered_upsample_gradient_matches_pytorch(
    input_size, align_corners, monkeypatch
):
    monkeypatch.setattr(resize, 'should_gather_gradient', lambda x: True)
    x, gradient = (
        torch.randn(2, 3, *input_size).requires_grad_(),
        torch.randn(2, 3, 24, 30),
    )
    actual = resize.resize_to(x, (24, 30), align_corners)
    expected = F.interpolate(x, (24, 30), mode='bilinear', align_corners=align_corners)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, x, gradient) for y in (actual, expected)),
        atol=1e-4,
        rtol=1e-4,
    )


def test_compiled_objective_is_one_graph_with_eager_gradients():
    model = build_segmentor(GATED).eval()
    objective = SupervisedObjective(model)
    batch, gradients = objective.prepare_batch(create_batch()), []
    for forward in (
        objective,
        torch.compile(objective, fullgraph=True, backend='eager'),
    ):
        loss = model.parse_losses(forward(batch))[0]
        gradients.append(torch.autograd.grad(loss, list(model.parameters())))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
