"""Where the command and the agent are."""

from __future__ import annotations

import functools
from pathlib import Path

from ._errors import Error

# The name under which the command preloads it, so that there is never a second copy.
AGENT = "lib/ptxprobe/libptxprobe-agent.so-before-libasan.so"


@functools.cache
def prefix() -> Path:
    """Each of pip's layouts has this package somewhere below the folder that has bin/ and lib/."""
    package = Path(__file__).absolute()
    for folder in package.parents:
        if (folder / AGENT).is_file():
            return folder
    raise Error(f"the installation is incomplete: no folder above {package.parent} has {AGENT}")


def command() -> str:
    return str(prefix() / "bin/ptxprobe")
