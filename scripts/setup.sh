#!/usr/bin/env bash
# Installs the missing build dependencies (Debian 12, Ubuntu 24.04) and any packages named as
# arguments, and checks for the CUDA toolkit. The other scripts source it for its functions.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=${PTXPROBE_BUILD_DIR:-$root/build}

build_packages=(g++ cmake ninja-build ccache lld llvm-19-dev zlib1g-dev libyaml-cpp-dev libfmt-dev
  libcli11-dev nlohmann-json3-dev libzstd-dev liblz4-dev libsqlite3-dev
  libxxhash-dev libpcre2-dev libgtest-dev libgmock-dev)

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

install_packages() {
  if ! command -v dpkg-query >/dev/null || ! command -v apt-get >/dev/null; then
    echo "No apt here, so nothing is installed. The build needs the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    if [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) != installed* ]]; then
      missing+=("$package")
    fi
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      fail "Packages are missing and there is no sudo. As root, run:" \
        "  apt-get update && apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  echo "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
  # One unreachable source fails the update, yet the others may have all that is needed.
  "${as_root[@]}" apt-get update -qq || echo "apt-get update failed; trying the lists at hand." >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Puts nvcc on PATH, where CMake looks for it.
find_cuda() {
  local folder
  if [[ -z ${CUDAToolkit_ROOT:-} ]] && command -v nvcc >/dev/null; then return; fi
  for folder in "${CUDAToolkit_ROOT:-}" "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda; do
    if [[ -n $folder && -x $folder/bin/nvcc ]]; then
      PATH=$folder/bin:$PATH
      return
    fi
  done
  fail "nvcc was not found. Install the CUDA toolkit, 12.4 or later (it needs no GPU), from" \
    "  https://developer.nvidia.com/cuda-downloads" \
    "then put its bin folder on PATH, or set CUDAToolkit_ROOT to its folder."
}

# from_wheel PACKAGE FOLDER: copies what one of NVIDIA's wheels has under nvidia/*/ to the folder.
from_wheel() {
  install_packages python3-venv
  echo "Installing $1 with pip"
  local venv status=0
  venv=$(mktemp -d)
  python3 -m venv "$venv" &&
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-deps "$1" &&
    mkdir -p "$2" && cp -r "$venv"/lib/*/site-packages/nvidia/cu*/. "$2" || status=1
  rm -r "$venv"
  return "$status"
}

# The toolkit's disassembler is an optional part. Without it, NVIDIA's own wheel supplies one, which
# goes where ptxprobe looks first.
find_nvdisasm() {
  local folder=$build/libexec/ptxprobe
  if command -v nvdisasm >/dev/null || [[ -x $folder/nvdisasm ]]; then return; fi
  if from_wheel nvidia-cuda-nvdisasm==13.2.86 "$build/nvdisasm"; then
    install -D "$build/nvdisasm/bin/nvdisasm" "$folder/nvdisasm"
    rm -r "$build/nvdisasm"
  else
    echo "There is no nvdisasm, so only kernels that have PTX can be probed." >&2
  fi
}

# So is CUPTI, and that of a toolkit before 12.6 is too old. It must not be newer than the driver,
# which is at least as new as the toolkit's major version.
find_cupti() {
  local toolkit folder
  toolkit=$(dirname "$(readlink -f "$(command -v nvcc)")")/..
  for folder in "$toolkit" "$toolkit/extras/CUPTI" "$build/cupti"; do
    [[ ! -f $folder/include/cupti_range_profiler.h ]] || return 0
  done
  local package=nvidia-cuda-cupti==13.0.85
  if nvcc --version | grep -q 'release 12'; then package=nvidia-cuda-cupti-cu12==12.6.80; fi
  from_wheel "$package" "$build/cupti" || fail "CUPTI could not be installed."
}

# set_up [PACKAGE...]: scripts that run side by side take turns, since they install to the same
# places. The lock is on this file.
set_up() {
  find_cuda
  {
    flock 9
    install_packages "${build_packages[@]}" "$@"
    find_nvdisasm
    find_cupti
    flock --unlock 9 # A daemon that a package has started may still have the file open.
  } 9<"$root/scripts/setup.sh"
}

# configure [CMAKE_OPTION...]: a build folder that exists keeps its generator and its options.
configure() {
  local generator=(-G Ninja)
  [[ ! -f $build/CMakeCache.txt ]] || generator=()
  cmake -S "$root" -B "$build" "${generator[@]}" --log-level=WARNING "$@"
}

# compiling COMMAND...: with huge pages for its heap, which saves a compiler a sixth of its time.
compiling() {
  GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"
}

# build_targets [TARGET...]: everything, if none is named.
build_targets() {
  compiling cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${@:-all}"
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  set_up "$@"
fi
