import shutil

import pytest
from support import ROOT, SHORT_RUN, parse_miou, run_python

from mmseg_ext.packaged import CONFIG_DIR, WEIGHTS_DIR


@pytest.mark.slow
def test_installed_wheel_trains_outside_checkout(scenes, tmp_path):
    source, site = tmp_path / 'source', tmp_path / 'site'
    for directory in ('mmseg_ext', 'configs'):
        shutil.copytree(ROOT / directory, source / directory)
    for file in (
        'setup.py',
        'pyproject.toml',
        'requirements.txt',
        'README.md',
        'LICENSE',
    ):
        shutil.copy(ROOT / file, source)
    offline = '--no-deps', '--no-index', '--no-build-isolation'
    run_python('-m', 'pip', 'install', *offline, '--target', site, source, path=site)
    shutil.rmtree(source)

    def list_configs(directory):
        return {path.relative_to(directory) for path in directory.rglob('*.py')}

    assert list_configs(site / 'mmseg_ext/configs') == list_configs(CONFIG_DIR)
    assert not (site / 'configs').exists()
    for file in WEIGHTS_DIR.iterdir():
        assert (
            site / 'mmseg_ext/weights' / file.name
        ).read_bytes() == file.read_bytes()

    def run_command(*args):
        common = (
            '--data-root',
            scenes,
            '--work-dir',
            'work',
            '--cfg-options',
            *SHORT_RUN,
        )
        return run_python(
            site / 'bin/mmseg-ext', *args, *common, cwd=tmp_path, path=site
        )

    (tmp_path / 'custom.py').write_text(
        "package = __import__('mmseg_ext').__file__\n"
        "_base_ = [__import__('mmseg_ext').config_path('cenet-ram-am_quick_camvid')]\n"
    )
    trained = run_command('train', 'custom.py').stdout
    assert str(site) in (tmp_path / 'work/custom.py').read_text()
    tested = run_command(
        'test', 'cenet/cenet-ram-am_quick_camvid.py', 'work/iter_4.pth'
    ).stdout
    assert parse_miou(tested) == parse_miou(trained)
