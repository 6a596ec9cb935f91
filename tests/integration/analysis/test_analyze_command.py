"""Each `analyze` subcommand writes a figure and a JSON report."""

import json

import pytest
from support import QUICK_CONFIG, read_image


@pytest.fixture
def run_analysis(cli, tmp_path):
    def run_command(name, *args):
        cli('analyze', name, *args, '--out', tmp_path)
        assert read_image(tmp_path / f'{name}.png').std() > 10
        return json.loads((tmp_path / f'{name}.json').read_text())

    return run_command


def test_receptive_field_analysis_matches_paper(run_analysis, scenes):
    options = '--size', 61, 90, '--images', scenes / 'val'
    report = run_analysis('receptive-field', 'cenet-ram-am-camvid', *options)
    assert (report['height'], report['width']) == (801, 801)
    assert report['reaches_the_edge']
    assert report['layers'][0] == dict(layer='backbone.initial.conv', height=3, width=3)
    assert 1 < report['effective_sides']['50'] < report['effective_sides']['99'] <= 91


def test_analysis_replaces_only_earlier_results(run_analysis, cli, tmp_path):
    assert run_analysis('hdc', 1, 2, 5)['passes']
    assert not run_analysis('hdc', 2, 2)['passes']
    (tmp_path / 'hdc.json').write_text('user data')
    cli('analyze', 'hdc', 1, '--out', tmp_path, code=1)
    assert (tmp_path / 'hdc.json').read_text() == 'user data'


def test_height_analysis_detects_row_dependent_classes(run_analysis, scenes):
    report = run_analysis('height', QUICK_CONFIG, '--data-root', scenes, '--parts', 4)
    assert report['images'] == 8
    assert len(report['by_height']['entropies']) == 4
    assert report['height_is_telling']


@pytest.mark.parametrize(
    ('model', 'expected_types'),
    [
        ('cenet-ram-am-camvid', ['SAM']),
        (
            'hanet_dcf-deeplab_1xb10-4k_camvid-360x480',
            ['CBAM'] * 5 + ['HeightGate'] * 4,
        ),
    ],
)
def test_attention_analysis_reports_every_module(
    model, expected_types, run_analysis, scenes
):
    image = min((scenes / 'val').iterdir())
    report = run_analysis('attention', model, image, '--resize', 64)
    assert sorted(entry['kind'] for entry in report['maps']) == expected_types
