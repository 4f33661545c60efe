#!/usr/bin/env bash
# make.sh PTXPROBE NAME: writes NAME.ptx, the pipeline sample as that ptxprobe rewrites it.
# It stands for the files that users keep, so it is made once for each version of the manifest's
# format or of the ABI, and never again.
set -euo pipefail

here=$(dirname "$0")
sample=$here/../../../samples/pipeline
output=$here/$2.ptx
if [[ -e $output ]]; then
  echo "$output exists" >&2
  exit 1
fi
nvcc -ptx -arch=compute_75 "$sample/clip.cu" -o - |
  "$1" rewrite --spec "$sample/clip.yaml" -e '{name: stores, at: store, capture: [thread]}' - -o "$output"
