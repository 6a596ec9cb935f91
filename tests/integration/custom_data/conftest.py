"""Fixtures for the commands on a small two-class dataset."""

from types import SimpleNamespace

import pytest
from project_support import Project, write_box_dataset


@pytest.fixture(scope='session')
def baseline_project(cli, tmp_path_factory):
    """The dataset and its config, which tests must not modify."""
    project = Project(cli, tmp_path_factory.mktemp('baseline'))
    write_box_dataset(project.images, project.masks)
    project.init('--classes', 'ground', 'box', '--val-share', '0.34')
    return project


@pytest.fixture(scope='session')
def baseline_run(baseline_project):
    """A model trained on `baseline_project`, and its results on the val split."""
    baseline_project.train('train_cfg.max_iters=30')
    checkpoint = baseline_project.work_directory / 'iter_30.pth'
    confusion_matrix = baseline_project.compute_confusion_matrix(checkpoint)
    # Both classes are predicted, so a change to an image or a mask changes the matrix.
    assert all(int(confusion_matrix[i][i]) > 100 for i in (0, 1))
    return SimpleNamespace(
        project=baseline_project,
        checkpoint=checkpoint,
        confusion_matrix=confusion_matrix,
        val_names=baseline_project.read_split_list('val'),
    )


@pytest.fixture
def dataset_copy(cli, tmp_path):
    """A modifiable copy of the baseline's images and masks, without a config."""
    project = Project(cli, tmp_path)
    write_box_dataset(project.images, project.masks)
    return project


@pytest.fixture
def project(dataset_copy, baseline_project):
    """`dataset_copy` with the baseline's config and split lists."""
    old_root, new_root = baseline_project.root, dataset_copy.root
    for path in old_root.glob('custom*'):
        text = path.read_text().replace(str(old_root), str(new_root))
        (new_root / path.name).write_text(text)
    return dataset_copy
