import pytest
import torch
from mmseg.evaluation import IoUMetric
from support import DEVICES, read_image

from mmseg_ext.evaluation import ExactIoUMetric


@pytest.mark.parametrize('device', DEVICES)
def test_exact_iou_equals_upstream_iou(device):
    samples = []
    for predictions, labels in torch.randint(5, (3, 2, 1, 30, 40), device=device):
        labels[:, :3] = 255
        samples.append(
            dict(pred_sem_seg=dict(data=predictions), gt_sem_seg=dict(data=labels))
        )

    def evaluate_with(metric_type):
        metric = metric_type(iou_metrics=['mIoU', 'mDice', 'mFscore'], prefix='a')
        metric.dataset_meta = dict(classes=tuple('abcdef'))
        metric.process({}, samples)
        return metric.evaluate(3)

    expected = evaluate_with(IoUMetric)
    assert evaluate_with(ExactIoUMetric) == pytest.approx(expected, abs=1e-4)


def test_exact_iou_only_writes_masks_when_format_only(tmp_path):
    metric = ExactIoUMetric(output_dir=str(tmp_path), format_only=True)
    metric.dataset_meta = dict(classes=('a', 'b'))
    mask = dict(data=torch.eye(2, dtype=torch.long)[None])
    metric.process({}, [dict(pred_sem_seg=mask, gt_sem_seg=mask, img_path='x.jpg')])
    assert metric.evaluate(1) == {}
    assert read_image(tmp_path / 'x.png').tolist() == [[1, 0], [0, 1]]
