"""Probes for CUDA kernels. Import this before the program's first use of the GPU.

with ptxprobe.probe("nan") as run:
    train_step()
run.findings[0].where.line
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from . import _agent
from ._blocks import Block, phase, probe, profile
from ._errors import Error, SpecError
from ._results import Finding, Frame, Run, Where, load

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

__all__ = [
    "Block",
    "Error",
    "Finding",
    "Frame",
    "Run",
    "SpecError",
    "Where",
    "load",
    "phase",
    "probe",
    "profile",
]


def load_ipython_extension(shell: InteractiveShell) -> None:
    """For `%load_ext ptxprobe`. Importing the package does the same."""
    from ._notebook import add_magic

    add_magic(shell)


def _set_up() -> None:
    from ._notebook import running_shell

    _agent.load()
    if shell := running_shell():
        load_ipython_extension(shell)


_set_up()
