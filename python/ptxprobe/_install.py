"""Where the command and the agent are."""

from __future__ import annotations

import functools
from pathlib import Path

from ._errors import Error

# The name under which the command preloads it, so that there is never a second copy.
AGENT = "ptxprobe/libptxprobe-agent.so-before-libasan.so"


@functools.cache
def agent() -> Path:
    """Each of pip's layouts, and the build tree, has this package somewhere below the prefix."""
    package = Path(__file__).absolute().parent
    for prefix in package.parents:
        for file in (prefix / "libexec" / AGENT, prefix / "lib" / AGENT):
            if file.is_file():
                return file
    raise Error(f"the installation is incomplete: no folder above {package} has libexec/{AGENT}")


def command() -> str:
    return str(agent().parents[2] / "bin/ptxprobe")
