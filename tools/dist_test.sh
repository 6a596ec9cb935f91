#!/usr/bin/env bash
# On several nodes, run it on each with NNODES, NODE_RANK and MASTER_ADDR set.
set -euo pipefail
[ $# -gt 2 ] || { echo "usage: $0 CONFIG CHECKPOINT GPUS [FLAGS...]" >&2; exit 2; }

exec "${PYTHON:-python}" "$(dirname "$0")/run_distributed.py" \
  --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$3" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  "$(dirname "$0")/test.py" "${@:1:2}" --launcher=pytorch "${@:4}"
