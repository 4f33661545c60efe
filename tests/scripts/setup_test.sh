#!/usr/bin/env bash
# Two set-ups that start together in an empty build folder, as in CI, both succeed, and each wheel
# is installed once. The toolkit, dpkg and pip are mocks, so nothing is downloaded.
set -euo pipefail
setup=$(dirname "$0")/../../scripts/setup.sh
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# This folder is all of PATH, so that no real nvdisasm is found.
mkdir "$scratch/bin"
for tool in bash cp dirname flock grep install ln mkdir mktemp readlink rm sleep touch; do
  ln -s "$(command -v "$tool")" "$scratch/bin"
done
mock() {
  { echo '#!/usr/bin/env bash' && cat; } >"$scratch/bin/$1"
  chmod +x "$scratch/bin/$1"
}
mock nvcc <<<'echo "release 13.0"'
mock dpkg-query <<<'echo installed'
mock apt-get <<<'exit 1'
mock python3 <<'EOF'
mkdir "$3/bin" && ln -s "$(command -v pip)" "$3/bin"
EOF
mock pip <<'EOF'
echo "${*: -1}" >>"$WHEELS"
sleep 0.5
files=$(dirname "$0")/../lib/python3/site-packages/nvidia/cu13
mkdir -p "$files"/{bin,include}
touch "$files"/{bin/nvdisasm,include/cupti_range_profiler.h}
EOF

set_up() {
  env -i PATH="$scratch/bin" WHEELS="$scratch/wheels" PTXPROBE_BUILD_DIR="$scratch/build" "$setup"
}
set_up &
set_up
wait $!

test -x "$scratch/build/libexec/ptxprobe/nvdisasm"
test -f "$scratch/build/cupti/include/cupti_range_profiler.h"
diff <(cut -d = -f 1 "$scratch/wheels") - <<'EOF'
nvidia-cuda-nvdisasm
nvidia-cuda-cupti
EOF
