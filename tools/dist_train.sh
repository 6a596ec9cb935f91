#!/usr/bin/env bash
# On several nodes, run it on each with NNODES, NODE_RANK and MASTER_ADDR set.
set -euo pipefail
[ $# -gt 1 ] || { echo "usage: $0 CONFIG GPUS [FLAGS...]" >&2; exit 2; }

exec "${PYTHON:-python}" "$(dirname "$0")/run_distributed.py" \
  --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$2" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  "$(dirname "$0")/train.py" "${@:1:1}" --launcher=pytorch "${@:3}"
