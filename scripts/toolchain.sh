#!/usr/bin/env bash
# Installs conda-forge's compiler for glibc 2.28 and the libraries that ptxprobe links, and prints
# their folder. It needs no root. Exits with 3 if there is no micromamba, mamba or conda.
set -euo pipefail

packages=(gxx_linux-64=12 sysroot_linux-64=2.28 llvmdev=19.1.7 yaml-cpp-static=0.8 fmt=9.1
  cli11=2.3 nlohmann_json=3.11 zstd-static lz4-c-static=1.9.4 lz4-c=1.9.4 pcre2-static xxhash zlib
  libsqlite=3.46)
version=$(cksum <<<"${packages[*]}" | cut -d ' ' -f 1)
folder=${XDG_CACHE_HOME:-$HOME/.cache}/ptxprobe-toolchain/$version

mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
if [[ ! -d $folder/notices ]]; then
  installer=$(command -v micromamba || command -v mamba || command -v conda ||
    command -v "${MAMBA_EXE:-${CONDA_EXE:-}}") || exit 3
  echo "Installing a toolchain of 1.4 GB in $folder" >&2
  rm -rf "$folder"
  "$installer" create --quiet --yes --override-channels --channel conda-forge --prefix "$folder" \
    "${packages[@]}" >&2
  mkdir "$folder/notices.part"
  for name in llvmdev yaml-cpp-static fmt cli11 nlohmann_json zstd lz4-c pcre2 xxhash zlib; do
    unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' \
      "$folder/conda-meta/$name"-[0-9]*.json)
    find "$unpacked/info/licenses" -type f -exec cat {} + >"$folder/notices.part/$name.txt"
  done
  mv "$folder/notices.part" "$folder/notices"
fi
echo "$folder"
