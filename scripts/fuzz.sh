#!/usr/bin/env bash
# fuzz.sh [SECONDS] [TARGET]: runs one fuzzer, or each in turn, for that long (default 600).
# The corpus grows from run to run. An input that shows a fault is kept, and its path printed.
set -euo pipefail
# shellcheck source=scripts/sanitize.sh
source "$(dirname "$0")/sanitize.sh"

declare -A longest_input=([ptx]=2048 [image]=16384 [listing]=2048 [spec]=1024 [trace]=16384)
seconds=${1:-600}
read -ra targets <<<"${2:-${!longest_input[*]}}"
[[ $# -le 2 && $seconds =~ ^[1-9][0-9]*$ && -v longest_input[${targets[0]}] ]] ||
  fail "Usage: $0 [SECONDS] [TARGET], where TARGET is one of: ${!longest_input[*]}"

set_up_sanitizers fuzz -DPTXPROBE_FUZZERS=ON
install_packages python3
PATH=$PATH:$build/libexec/ptxprobe
build_targets "${targets[@]/#/fuzz-}"
for target in "${targets[@]}"; do
  folder=$build/fuzz/$target
  mkdir -p "$folder"/{corpus,seeds}
  python3 "$root/tests/fuzz/make_seeds.py" "$target" "$folder/seeds"
  "$build/tests/bin/fuzz-$target" "$folder"/{corpus,seeds} "$root/tests/fuzz/regressions/$target" \
    -dict="$root/tests/fuzz/dictionaries/$target.dict" -max_len="${longest_input[$target]}" \
    -max_total_time="$seconds" -timeout=25 -rss_limit_mb=1024 -artifact_prefix="$folder/" \
    -print_funcs=0 -print_final_stats=1
done
