"""The Slurm scripts, with mocks of Slurm's commands."""

import os
import subprocess
import sys

import pytest
from support import ROOT


def run_script(name, *arguments, exit_code=0, **environment):
    """Run `name` from tools/, check its `exit_code`, and return its output lines."""
    result = subprocess.run(
        ['bash', ROOT / 'tools' / name, *arguments],
        env={**os.environ, 'PYTHON': sys.executable, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
    )
    assert result.returncode == exit_code, result.stdout
    return result.stdout.splitlines()


@pytest.fixture
def slurm_environment(tmp_path, monkeypatch):
    """Mock sbatch and srun, which print their arguments. sbatch runs its script."""
    print_arguments = '#!/bin/sh\nprintf "%s\\n" "${0##*/}" "$@"\n'
    execute_script = 'until [ -f "$1" ]; do shift; done\nexec bash "$@"\n'
    for name, script in dict(
        srun=print_arguments,
        sbatch=print_arguments + execute_script,
        squeue='#!/bin/sh\necho "${JOB_STATE:-COMPLETED}"\n',
    ).items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.delenv('SLURM_JOB_ID', raising=False)
    path = f'{tmp_path}:{os.environ["PATH"]}'
    return dict(PATH=path, GPUS='16', SRUN_ARGS='--time 5 --label')


def test_slurm_train_submits_requeueable_batch_job(slurm_environment):
    arguments = 'gpu', 'my job', 'a b.py', '--work-dir', 'w'
    lines = run_script('slurm_train.sh', *arguments, **slurm_environment)
    assert lines[0] == 'sbatch'
    batch_options = lines[1 : lines.index(str(ROOT / 'tools/slurm_job.sh'))]
    assert batch_options == [
        *('--partition=gpu', '--job-name=my job', '--requeue', '--open-mode=append'),
        *('--wait', '--ntasks=16', '--ntasks-per-node=8', '--gres=gpu:8'),
        *('--cpus-per-task=8', '--time', '5'),
    ]
    assert lines[lines.index('srun') + 1 :] == [
        *('--kill-on-bad-exit=1', '--cpus-per-task=8', '--label', sys.executable, '-u'),
        *(str(ROOT / 'tools/train.py'), 'a b.py', '--launcher=slurm', *arguments[3:]),
    ]


def test_slurm_train_exits_143_when_job_is_canceled(slurm_environment):
    environment = dict(slurm_environment, JOB_STATE='CANCELLED')
    run_script('slurm_train.sh', 'gpu', 'job', 'a.py', exit_code=143, **environment)


@pytest.mark.parametrize(
    ('job', 'expected_calls'),
    [
        ('JobState=RUNNING PreemptTime=2027-01-01T00:00:00', ['requeue 7']),
        ('JobState=RUNNING PreemptTime=None', []),
        ('JobState=COMPLETING PreemptTime=2027-01-01T00:00:00', []),
    ],
)
def test_slurm_job_requeues_itself_only_in_grace_time(
    slurm_environment, tmp_path, job, expected_calls
):
    (tmp_path / 'srun').write_text('#!/bin/sh\nexit 143\n')
    (tmp_path / 'scontrol').write_text(
        f'#!/bin/sh\n[ "$1" = show ] && echo "JobId=7 {job} Nice=0" || echo "$@"\n'
    )
    (tmp_path / 'scontrol').chmod(0o755)
    environment = dict(slurm_environment, SLURM_JOB_ID='7')
    calls = run_script('slurm_job.sh', 'python', exit_code=143, **environment)
    assert calls == expected_calls


@pytest.mark.parametrize(
    ('tool', 'paths', 'job_id'),
    [('train', ['a b.py'], '7'), ('test', ['a b.py', 'c.pth'], '')],
)
def test_slurm_scripts_call_srun(slurm_environment, tool, paths, job_id):
    arguments = 'gpu', 'my job', *paths, '--work-dir', 'w'
    lines = run_script(
        f'slurm_{tool}.sh', *arguments, SLURM_JOB_ID=job_id, **slurm_environment
    )
    assert lines == [
        *('srun', '--partition=gpu', '--job-name=my job', '--kill-on-bad-exit=1'),
        *('--ntasks=16', '--ntasks-per-node=8', '--gres=gpu:8', '--cpus-per-task=8'),
        *('--time', '5', '--label', sys.executable, '-u'),
        *(str(ROOT / f'tools/{tool}.py'), *paths, '--launcher=slurm'),
        *('--work-dir', 'w'),
    ]
