import csv

import torch
from support import read_image

from mmseg_ext import EvaluationResult
from mmseg_ext.evaluation.report import write_report


def test_report_writes_class_names_as_literal_text(tmp_path):
    classes = '=1+1', r'$\\bad{, é$'
    write_report(
        EvaluationResult({}, classes, torch.tensor([[1, 2], [0, 0]])), tmp_path
    )
    with open(tmp_path / 'confusion_matrix.csv', encoding='utf-8-sig') as file:
        rows = list(csv.reader(file))
    assert rows[1:] == [["'=1+1", '1', '2'], [classes[1], '0', '0']]
    assert read_image(tmp_path / 'confusion_matrix.png').std() > 0


def test_report_writes_nothing_without_confusion_matrix(tmp_path):
    write_report(EvaluationResult({'mIoU': 1.0}), tmp_path)
    assert list(tmp_path.iterdir()) == []
