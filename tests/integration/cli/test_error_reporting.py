"""The commands escape control codes, and print input errors without a traceback."""

import os
import re
import sys

import pytest
from support import QUICK_CONFIG

from mmseg_ext import InputError
from mmseg_ext.runtime.progress import track_progress

TITLE_CODE = '\x1b]0;title\x07'


def test_cli_escapes_class_names(cli, run_train_command, scenes, tmp_path):
    classes = [f'{TITLE_CODE}class{index}' for index in range(11)]
    dataset = dict(type='FolderDataset', metainfo=dict(classes=classes))
    dataset['class_ids'] = {index: index for index in range(11)} | {11: 255}
    (config := tmp_path / 'config.py').write_text(
        f'_base_ = [{str(QUICK_CONFIG)!r}]\n'
        + ''.join(
            f'{split}_dataloader = dict(dataset={dataset!r})\n'
            for split in ('train', 'val', 'test')
        )
    )
    check = cli('check', config, '--data-root', scenes, '--work-dir', tmp_path)
    outputs = [check.out, run_train_command(config=config).out]
    outputs += [path.read_text() for path in tmp_path.glob('work/*/*.log')]
    outputs += [path.read_text() for path in tmp_path.glob('work/*/*.csv')]
    assert len(outputs) == 4
    for output in outputs:
        assert TITLE_CODE not in output
        assert r'\x1b]0;title\x07class3' in output


def test_cli_escapes_file_names(cli, tmp_path):
    path = tmp_path / f'{TITLE_CODE}\x9b\r\n.png'
    error = cli('predict', 'enet-camvid', path, '--out', tmp_path, code=1).err
    assert r'\x1b]0;title\x07\x9b\r\n.png' in error
    error = cli('check', path.with_suffix('.py'), code=1).err
    assert not re.search('[\x1b\x07\x9b\r]', error)


@pytest.mark.skipif(sys.platform == 'win32', reason='needs a pseudoterminal')
def test_progress_bar_escapes_activity(monkeypatch):
    reader, writer = os.openpty()
    monkeypatch.setenv('TERM', 'xterm')
    with open(reader, 'rb', 0) as terminal, open(writer, 'w') as stdout:
        monkeypatch.setattr(sys, 'stdout', stdout)
        assert list(track_progress([1], 1, f'[/x]{TITLE_CODE}')) == [1]
        monkeypatch.undo()
        assert rb'[/x]\x1b]0;title\x07' in terminal.read(4096)


def test_cli_prints_config_error_without_traceback(cli, tmp_path):
    (config := tmp_path / 'config.py').write_text(
        f'_base_ = [{str(QUICK_CONFIG)!r}]\nmodel = dict(backbone=dict(misspelled=1))\n'
    )
    assert 'misspelled' in cli('check', config, code=1).err


def test_cli_propagates_input_error_when_traceback_is_requested(cli, monkeypatch):
    monkeypatch.setenv('MMSEG_EXT_TRACEBACK', '1')
    with pytest.raises(InputError):
        cli('check', 'missing.py')


def test_train_rejects_misspelled_best_metric(run_train_command):
    result = run_train_command('default_hooks.checkpoint.save_best=miou', code=1)
    assert "'mIoU'" in result.err


def test_test_rejects_override_of_val_dataset(cli):
    override = '--cfg-options', 'val_dataloader.dataset.indices=1'
    error = cli('test', QUICK_CONFIG, 'any.pth', *override, code=1).err
    assert 'test_dataloader.dataset.indices' in error
