#!/usr/bin/env bash
# Makes the packages, and tests them in clean environments, on the stand-in. It follows judges.sh and
# test.sh, and needs micromamba. One test builds the last commit. Arguments go to pytest.
set -euo pipefail
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/setup.sh"

"$root/scripts/package.sh"
PTXPROBE_JUDGES=$build/judges PYTHONPATH=$build/lib/python "$build/judges/bin/python3" -B -m pytest \
  -p no:cacheprovider "$root/tests/python/packages_test.py" "$@"
