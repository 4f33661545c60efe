#!/usr/bin/env bash
# Installs what is missing, builds, and makes the wheel, the .deb and the tarball in build/packages.
# Arguments go to CMake.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

set_up dpkg-dev file python3-venv
tools=$build/packagers
[[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check scikit-build-core==1.2.1 \
  auditwheel==6.8.2 patchelf
PATH=$tools/bin:$PATH

portable=$build-portable
rm -rf "$portable/wheel" "$build/packages"
CMAKE_ARGS="${*@Q}" CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)} \
  compiling pip wheel --disable-pip-version-check --no-deps --no-build-isolation \
  --config-settings "build-dir=$portable" --wheel-dir "$portable/wheel" "$root"
floor=()
if grep -q 'libc6 (>= 2.28)' "$portable/CPackConfig.cmake"; then # It had the toolchain.
  floor=(--plat manylinux_2_28_x86_64 --only-plat)
fi
auditwheel repair "${floor[@]}" --wheel-dir "$build/packages" "$portable"/wheel/*.whl
cpack --config "$portable/CPackConfig.cmake" -B "$build/packages"
