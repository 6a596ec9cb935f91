"""The behavior that every registered `AccumulatingMetric` must have."""

import pickle

import pytest
import torch
from mmseg.registry import METRICS

from mmseg_ext import EvaluationResult, InputError
from mmseg_ext.evaluation import AccumulatingMetric
from mmseg_ext.evaluation.metrics import base

CLASSES = ('a', 'b', 'c')
METRIC_TYPES = [
    cls for cls in METRICS.module_dict.values() if issubclass(cls, AccumulatingMetric)
]


@pytest.fixture(params=METRIC_TYPES)
def create_metric(request):
    def create(**options):
        metric = request.param(**options)
        metric.dataset_meta = dict(classes=CLASSES)
        return metric

    return create


@pytest.fixture
def samples():
    return [
        dict(pred_sem_seg=dict(data=predictions), gt_sem_seg=dict(data=labels))
        for predictions, labels in torch.randint(3, (3, 2, 1, 8, 10))
    ]


def evaluate_batches(metric, *batches):
    for batch in batches:
        metric.process({}, batch)
    return metric.evaluate(sum(map(len, batches)))


def test_metric_stores_picklable_result(create_metric, samples):
    metric = create_metric(prefix='val')
    metrics = evaluate_batches(metric, samples)
    assert {name.partition('/')[0] for name in metrics} == {'val'}
    assert {type(value) for value in metrics.values()} == {float}
    result = pickle.loads(pickle.dumps(metric.last_result))
    assert result == EvaluationResult(metrics, CLASSES)


def test_metric_is_independent_of_batching_and_order(create_metric, samples):
    expected = evaluate_batches(create_metric(), samples)
    assert evaluate_batches(create_metric(), samples[2:], samples[:2]) == expected


def test_metric_resets_after_evaluation(create_metric, samples):
    metric = create_metric()
    evaluate_batches(metric, samples[:1])
    expected = evaluate_batches(create_metric(), samples[1:])
    assert evaluate_batches(metric, samples[1:]) == expected


def test_metric_excludes_sampler_padding(create_metric, samples, monkeypatch):
    expected = evaluate_batches(create_metric(), samples)
    gathered = []
    monkeypatch.setattr(
        base, 'all_gather_object', lambda counts: gathered.append(counts) or gathered
    )
    # Rank 1 receives the first sample again. Rank 0 is last, and sees both counts.
    for rank, indices in ((1, (1, 0)), (0, (0, 2))):
        monkeypatch.setattr(base, 'get_dist_info', lambda rank=rank: (rank, 2))
        metric = create_metric()
        metric.process({}, [samples[index] for index in indices])
        actual = metric.evaluate(3)
    assert actual == expected


def test_metric_requires_labels_unless_disabled(create_metric, samples):
    del samples[0]['gt_sem_seg']
    for sample in samples[1:]:
        sample['gt_sem_seg']['data'].fill_(255)
    with pytest.raises(InputError, match='no labeled pixel'):
        evaluate_batches(create_metric(), samples)
    assert evaluate_batches(create_metric(require_labels=False), samples) == {}


def test_metric_error_names_mask_file(create_metric, samples):
    samples[1].update(seg_map_path='bad.png', gt_sem_seg=dict(data=torch.ones(1, 4, 4)))
    with pytest.raises(InputError, match=r'^bad\.png: '):
        evaluate_batches(create_metric(), samples)
