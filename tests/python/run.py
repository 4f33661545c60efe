"""Runs one file of these tests, or exits with 77 if scripts/judges.sh has not been run."""

import importlib.util
import subprocess
import sys
from pathlib import Path

if not all(map(importlib.util.find_spec, ["pytest", "xdist", "pyarrow", "pandas", "nbclient"])):
    sys.exit(77)
file = Path(__file__).with_name(sys.argv[1])
sys.exit(subprocess.call([sys.executable, "-B", "-m", "pytest", "-p", "no:cacheprovider", file]))
