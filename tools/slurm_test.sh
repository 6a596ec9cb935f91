#!/usr/bin/env bash
set -euo pipefail
[ $# -gt 3 ] || { echo "usage: $0 PARTITION JOB_NAME CONFIG CHECKPOINT [FLAGS...]" >&2; exit 2; }

exec bash "$(dirname "$0")/srun.sh" "$1" "$2" test.py "${@:3:2}" --launcher=slurm "${@:5}"
