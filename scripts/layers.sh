#!/usr/bin/env bash
# Checks that each folder includes only from itself and from the folders before it in this list.
set -euo pipefail
cd "$(dirname "$0")/.."

layers=(support ptxparse probes lifter runtime injector results recording report session cli)

status=0
for i in "${!layers[@]}"; do
  later=$(IFS='|' && echo "${layers[*]:i+1}")
  if grep -rnE "^#include [\"<](\.\.|tests|benchmarks${later:+|$later})/" "${layers[i]}"; then
    echo "${layers[i]}/ may not include the above: see docs/architecture.md" >&2
    status=1
  fi
done
exit "$status"
