#!/usr/bin/env bash
set -euo pipefail
[ $# -gt 2 ] || { echo "usage: $0 PARTITION JOB_NAME CONFIG [FLAGS...]" >&2; exit 2; }

exec bash "$(dirname "$0")/srun.sh" "$1" "$2" train.py "${@:3:1}" --launcher=slurm "${@:4}"
