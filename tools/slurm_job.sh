#!/usr/bin/env bash
# The batch script that srun.sh submits: slurm_job.sh SRUN_OPTIONS... COMMAND...
set -uo pipefail
# Two jobs on one node need different ports.
export MASTER_PORT=${MASTER_PORT:-$((20000 + ${SLURM_JOB_ID:-0} % 10000))}
# Slurm signals the tasks itself. The job must last until they have saved.
trap : TERM
srun "$@" && exit
exit_code=$?

# Slurm does not requeue a preempted job that exits within the partition's GraceTime.
job=$(scontrol show job --oneliner "$SLURM_JOB_ID")
if [[ $job == *' JobState=RUNNING '* && $job == *' PreemptTime='[0-9]* ]]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$exit_code"
