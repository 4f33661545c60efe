"""Lets the agent know the extents of the frameworks' arrays.

The agent runs this in the namespace of frameworks.py.
"""

from __future__ import annotations

import os
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frameworks import Function, agent, watch, wrap


def follow_torch_tensors(_: ModuleType) -> None:
    agent().call("learn_tensor_sizes")


def follow_cupy_arrays(cupy: ModuleType) -> None:
    import threading

    call = agent().call

    class Hook(cupy.cuda.MemoryHook):  # type: ignore[misc,name-defined]
        name = "ptxprobe"

        def malloc_postprocess(self, mem_ptr: int, size: int, mem_size: int, **_: Any) -> None:
            if mem_ptr:
                call("add_tensor", mem_ptr, size, mem_size)

        def free_preprocess(self, mem_ptr: int, **_: Any) -> None:
            call("free_tensor", mem_ptr)

    def run_hooked(original: Function, /, thread: threading.Thread) -> None:
        with Hook():
            original(thread)

    # A hook holds in one thread.
    Hook().__enter__()
    wrap(threading.Thread, "_bootstrap_inner", run_hooked)


def note_jax_pool(_: ModuleType) -> None:
    if os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR") not in ("platform", "cuda_async"):
        agent().call("hide_jax_arrays")


KNOWS_ONLY_POOLS = "checks know its pools of memory, and not the arrays in them"
watch("torch", follow_torch_tensors, KNOWS_ONLY_POOLS)
watch("cupy", follow_cupy_arrays, KNOWS_ONLY_POOLS)
watch("jax", note_jax_pool, KNOWS_ONLY_POOLS)
