"""The config copy, and requeued Slurm jobs."""

import shutil

from mmengine.config import Config
from support import read_logged_values


def test_config_copy_keeps_template_syntax_literal(
    run_training, write_config, scenes, work_dir, tmp_path
):
    data_root = shutil.copytree(scenes, tmp_path / '{{fileDirname}} {{{$HOME:x}}}')
    classes = ['{{ fileBasename }}', '{{_base_.model}}', *'abcdefghi']
    dataset = dict(
        type='FolderDataset',
        img_suffix='.png',
        metainfo=dict(classes=classes),
        class_ids={**dict(enumerate(range(11))), 11: 255},
    )
    dataset_text = repr(dataset).replace("'{{", r"'\x7b{")
    config = write_config(
        f'train_dataloader = val_dataloader = dict(dataset={dataset_text})'
    )
    run_training(config=config, data_root=data_root)
    copies = [work_dir / config.name, *work_dir.glob('*/vis_data/config.py')]
    assert len(copies) == 2
    for path in copies:
        dataset = Config.fromfile(path).train_dataloader.dataset
        assert dataset.data_root == str(data_root)
        assert dataset.metainfo.classes == classes


def test_config_copy_does_not_replace_foreign_file(run_training, tiny_config, work_dir):
    work_dir.mkdir()
    (path := work_dir / tiny_config.name).write_text('custom = 1\n')
    run_training()
    assert path.read_text() == 'custom = 1\n'


def test_requeued_job_resumes_without_flag(
    run_training, tiny_run, work_dir, monkeypatch
):
    overrides = {'load_from': str(tiny_run.checkpoint)}
    monkeypatch.setenv('SLURM_JOB_ID', '7')
    run_training({**overrides, 'train_cfg.max_iters': 2})
    monkeypatch.setenv('SLURM_RESTART_COUNT', '1')
    run_training(overrides)
    assert read_logged_values(work_dir, 'iter') == [1, 2, 3, 4]
