#!/usr/bin/env bash
# Used by slurm_train.sh and slurm_test.sh: srun.sh PARTITION JOB_NAME TOOL ARGS...
set -euo pipefail
tools=$(cd "$(dirname "$0")" && pwd)
gpus=${GPUS:-8}
per_node=${GPUS_PER_NODE:-$((gpus < 8 ? gpus : 8))}
read -ra srun_options <<<"${SRUN_ARGS:-}"
job=(--partition="$1" --job-name="$2")
tasks=(
  --ntasks="$gpus" --ntasks-per-node="$per_node" --gres="gpu:$per_node"
  --cpus-per-task="${CPUS_PER_TASK:-8}"
)
command=("${PYTHON:-python}" -u "$tools/$3" "${@:4}")

if [ "$3" != train.py ] || [ -n "${SLURM_JOB_ID:-}" ]; then
  exec srun "${job[@]}" --kill-on-bad-exit=1 "${tasks[@]}" \
    ${srun_options[@]+"${srun_options[@]}"} "${command[@]}"
fi

# Slurm requeues only batch jobs. sbatch rejects the options that concern a step.
step=(--kill-on-bad-exit=1 --cpus-per-task="${CPUS_PER_TASK:-8}")
for option in ${srun_options[@]+"${srun_options[@]}"}; do
  case $option in
    -l | --label | -u | --unbuffered | --cpu[-_]bind=* | --mpi=* | --kill-on-bad-exit*)
      step+=("$option") ;;
    *) tasks+=("$option") ;;
  esac
done
submission=$(
  sbatch "${job[@]}" --requeue --open-mode=append --wait "${tasks[@]}" \
    "$tools/slurm_job.sh" "${step[@]}" "${command[@]}" | tee >(cat >&2)
)
# For a canceled job, sbatch --wait returns 0 while the tasks are still saving.
while
  state=$(squeue --noheader --states=all --format=%T --jobs="${submission##* }" || true)
  [ "$state" = COMPLETING ]
do sleep 2; done
case $state in '' | COMPLETED) ;; *) exit 143 ;; esac
