#!/usr/bin/env bash
# Checks the folders' order, formatting, clang-tidy's rules, the shell scripts and Python. Any finding is an error.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

# Version 22 skips system headers, and so is three times as fast. Ubuntu 24.04 has only 19.
clang=${PTXPROBE_CLANG_VERSION:-22}
set_up git clang-format-19 "clang-$clang" "clang-tidy-$clang" shellcheck python3-venv
venv=$build/linters
# clang-tidy needs compile commands, and precompiled headers from its own version of Clang.
build=$build-lint
configure -DCMAKE_C_COMPILER="clang-$clang" -DCMAKE_CXX_COMPILER="clang++-$clang"
build_targets standard_headers test_headers
cd "$root"

# files PATTERN...: those that git tracks or would, each ended by a NUL.
files() {
  git ls-files -z --cached --others --exclude-standard -- "$@"
}

[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 \
  pytest==9.2.0 ipython==9.19.1 pyarrow-stubs

status=0
echo "layers"
scripts/layers.sh || status=1
echo "clang-format"
files '*.h' '*.cpp' '*.cu' '*.cuh' | xargs -0 clang-format-19 --dry-run --Werror || status=1
echo "shellcheck"
files '*.sh' '*.bash' .ci/run | xargs -0 shellcheck --external-sources || status=1
echo "ruff"
files '*.py' | xargs -0 "$venv/bin/ruff" check --no-cache --quiet || status=1
files '*.py' | xargs -0 "$venv/bin/ruff" format --no-cache --quiet --diff || status=1
echo "mypy"
(cd benchmarks && "$venv/bin/mypy" --strict --cache-dir "$build/mypy" bench checks lifting profile stacks) || status=1
"$venv/bin/mypy" --strict --cache-dir "$build/mypy" runtime/agent/python scripts/tidy.py || status=1
"$venv/bin/mypy" --strict --cache-dir "$build/mypy" python samples/notebook benchmarks/{python,rewriting} || status=1
echo "clang-tidy"
files '*.cpp' | compiling scripts/tidy.py "clang-tidy-$clang" "$build" || status=1
exit "$status"
