#!/usr/bin/env bash
# Checks formatting, clang-tidy's rules, the shell scripts and Python. Any finding is an error.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

# Version 22 skips system headers, and so is three times as fast. Ubuntu 24.04 has clang-tidy-19.
tidy=${PTXPROBE_CLANG_TIDY:-clang-tidy-22}
set_up git clang-format-19 "$tidy" shellcheck python3-venv
configure -DPTXPROBE_TESTS=ON
build_targets all # clang-tidy needs the generated sources.
cd "$root"

# files PATTERN...: those that git tracks or would, each ended by a NUL.
files() {
  git ls-files -z --cached --others --exclude-standard -- "$@"
}

venv=$build/linters
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0

status=0
echo "clang-format"
files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format-19 --dry-run --Werror || status=1
echo "shellcheck"
files '*.sh' '*.bash' .ci/run | xargs -0 shellcheck --external-sources || status=1
echo "ruff"
files '*.py' | xargs -0 "$venv/bin/ruff" check --no-cache --quiet || status=1
files '*.py' | xargs -0 "$venv/bin/ruff" format --no-cache --quiet --diff || status=1
echo "mypy"
(cd benchmarks && "$venv/bin/mypy" --strict --cache-dir "$build/mypy" bench) || status=1
"$venv/bin/mypy" --strict --cache-dir "$build/mypy" runtime/agent/python || status=1
echo "clang-tidy"
files '*.cpp' | xargs -0 -n 1 -P "$(nproc)" "$tidy" -p "$build" --quiet \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-fno-caret-diagnostics || status=1
exit "$status"
