#!/usr/bin/env bash
# Builds the unit tests under ASan and UBSan, in a folder of their own, and runs them.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"

export UBSAN_OPTIONS=${UBSAN_OPTIONS:-print_stacktrace=1}

# set_up_sanitizers FOLDER_SUFFIX [CMAKE_OPTION...]: fuzz.sh sources this file for it.
set_up_sanitizers() {
  build=$build-$1
  set_up clang-19 libclang-rt-19-dev
  configure -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DPTXPROBE_SANITIZE=ON \
    "${@:2}"
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  # The slowest first.
  programs=(injector_test recording_test ptxparse_test report_test probes_test agent_launch_test
    agent_test fuzz_regression_test collector_test)
  set_up_sanitizers sanitize
  build_targets "${programs[@]}"
  printf '%s\n' "${programs[@]}" |
    xargs -P "$(nproc)" -I {} env PATH="$PATH:$build/libexec/ptxprobe" \
      "$build/tests/bin/{}" --gtest_brief=1
fi
