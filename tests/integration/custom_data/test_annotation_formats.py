"""A newly registered annotation reader works in every command."""

import numpy as np
import torch
from dataset_support import POLYGON_READER, write_polygons
from support import read_image

from mmseg_ext.datasets.annotations import ANNOTATION_READERS


def load_weights(project):
    path = project.work_directory / 'iter_2.pth'
    return torch.load(path, weights_only=False)['state_dict']


def test_commands_give_equal_results_for_polygons_and_masks(
    project, baseline_run, monkeypatch
):
    project.train('randomness.seed=0')
    expected_weights = load_weights(project)
    project.work_directory = project.root / 'polygon_run'
    for path in list(project.masks.iterdir()):
        write_polygons(path.with_suffix('.json'), read_image(path), ('ground', 'box'))
        path.unlink()
    monkeypatch.setitem(ANNOTATION_READERS, 'polygons', POLYGON_READER)
    text, old_key = project.config.read_text(), "seg_map_suffix='.png'"
    assert old_key in text
    project.config.write_text(text.replace(old_key, "annotation_format='polygons'"))

    assert 'No errors.' in project.run('check').out
    project.train('randomness.seed=0')
    torch.testing.assert_close(load_weights(project), expected_weights, rtol=0, atol=0)
    output_directory = project.root / 'out'
    matrix = project.compute_confusion_matrix(
        baseline_run.checkpoint, '--out', output_directory
    )
    assert matrix == baseline_run.confusion_matrix
    predictions = [read_image(path) for path in output_directory.glob('*.png')]
    assert np.unique(predictions).tolist() == [0, 1]
