"""The library that hooks the CUDA driver in this process."""

from __future__ import annotations

import ctypes
import enum
import functools
import os

from ._errors import Error
from ._install import agent


class Import(enum.IntEnum):
    """As in runtime/agent/python/blocks.cpp."""

    DONE = 0
    NO_DRIVER = 1
    TOO_LATE = 2
    CANNOT_PATCH = 3


REFUSALS = {
    Import.NO_DRIVER: "no NVIDIA driver was found; install it, or add the folder of its "
    "libcuda.so.1 to LD_LIBRARY_PATH",
    Import.TOO_LATE: "this process used the GPU before it imported ptxprobe, so its kernels and "
    "tensors are unknown; move `import ptxprobe` above the first line that puts anything on the "
    "GPU, and in a notebook restart the kernel",
    Import.CANNOT_PATCH: "the driver could not be hooked, as /proc/self/mem cannot be written "
    "here; start Python under the command, as in `ptxprobe -p nan python train.py`",
}


class Library:
    """The same functions twice: calls through `waiting` let other threads run."""

    def __init__(self) -> None:
        is_preloaded = hasattr(ctypes.PyDLL(None), "ptxprobe_mark_phase")
        path = None if is_preloaded else str(agent())
        self.quick = ctypes.PyDLL(path, os.RTLD_GLOBAL)
        self.waiting = ctypes.CDLL(path, os.RTLD_GLOBAL)
        self.waiting.ptxprobe_python_attach.restype = ctypes.c_bool
        self.waiting.ptxprobe_python_detach.restype = ctypes.c_bool
        self.state = Import(self.quick.ptxprobe_python_import())


load = functools.cache(Library)


def require_hooks() -> None:
    if load().state != Import.DONE:
        raise Error(REFUSALS[load().state])


def attach(socket: bytes, needs: int) -> None:
    if not load().waiting.ptxprobe_python_attach(socket, needs):
        raise Error("the memory that is shared with ptxprobe could not be made")
    load().quick.ptxprobe_python_update_torch()


def detach() -> None:
    """Waits for the block's kernels, and delivers their results."""
    try:
        if not load().waiting.ptxprobe_python_detach():
            raise Error("the block's results could not be delivered")
    finally:
        load().quick.ptxprobe_python_update_torch()


def mark_phase(name: str | None) -> None:
    """Begins a phase, or with None ends the latest."""
    load().quick.ptxprobe_mark_phase(None if name is None else name.encode(errors="replace"))
