import pytest

from mmseg_ext.checkpoints.work_directory import (
    find_latest_checkpoint,
    record_slurm_job,
    select_initial_checkpoint,
)


@pytest.fixture
def work_dir(tmp_path):
    for iteration in (2, 10):
        (tmp_path / f'iter_{iteration}.pth').touch()
    return tmp_path


@pytest.mark.parametrize(
    ('recorded_path', 'expected_name'),
    [
        ('/original/iter_2.pth', 'iter_2.pth'),
        ('/original/iter_12.pth', 'iter_10.pth'),
        ('', 'iter_10.pth'),
    ],
)
def test_latest_checkpoint_is_inside_copied_directory(
    work_dir, recorded_path, expected_name
):
    (work_dir / 'last_checkpoint').write_text(recorded_path)
    assert find_latest_checkpoint(work_dir) == work_dir / expected_name


@pytest.mark.parametrize(
    ('job_id', 'restart_count', 'is_resumed'),
    [('7', '1', True), ('8', '1', False), ('7', '0', False)],
)
def test_requeued_job_resumes_only_checkpoint_of_same_job(
    work_dir, monkeypatch, job_id, restart_count, is_resumed
):
    monkeypatch.setenv('SLURM_JOB_ID', '7')
    record_slurm_job(work_dir)
    monkeypatch.setenv('SLURM_JOB_ID', job_id)
    monkeypatch.setenv('SLURM_RESTART_COUNT', restart_count)
    expected_source = str(work_dir / 'iter_10.pth') if is_resumed else 'initial.pth'
    actual = select_initial_checkpoint(work_dir, 'initial.pth', resume=False)
    assert actual == (expected_source, is_resumed)
