"""Gives the PTX of a Triton kernel the chains of its inlined calls.

Triton 3.6 has them only in comments, which the copy in its cubin lacks:

    .loc 2 263 15  // standard.py:263:15 @[ standard.py:293:36 @[ model.py:9:15 ] ]

The agent runs this in the namespace of frameworks.py.
"""

from __future__ import annotations

import contextlib
import os
import re
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frameworks import Function, agent, watch, wrap

INLINED_NAME = "$L__ptxprobe_inlined"


def with_inlined_calls(ptx: str) -> str:
    """Every line stays where it is. Empty if there is nothing to add."""
    numbers: dict[str, list[str]] = {}
    for number, path in re.findall(r'^\s*\.file\s+(\d+)\s+"(.*?)"', ptx, re.M):
        numbers.setdefault(os.path.basename(path), []).append(number)

    def directives(found: re.Match[str]) -> str:
        callers = re.findall(r"@\[ (.+?):(\d+)(?::(\d+))?(?= [@\]])", found[2])
        # A comment has only the base name of a file, and only a file with code has a number.
        points = [
            f"{own[0]} {line} {column or 0}"
            for name, line, column in reversed(callers)
            if len(own := numbers.get(os.path.basename(name), [])) == 1
        ]
        points.append(found[1])
        calls = [
            f" .loc {inner}, function_name {INLINED_NAME}, inlined_at {points[i]}"
            for i, inner in enumerate(points[1:])
        ]
        return f".loc {points[0]}" + "".join(calls)

    text, count = re.subn(r"\.loc\s+(\d+ \d+ \d+) +//(.*@\[.*)", directives, ptx)
    return f"{text}\n.section .debug_str {{ {INLINED_NAME}: .b8 0 }}\n" if count else ""


def load_for_triton(original: Function, /, kernel: Any) -> Any:
    if getattr(kernel, "module", None) is not None:
        return original(kernel)
    result = original(kernel)
    with contextlib.suppress(Exception):  # The copy in the cubin is used then.
        if ptx := with_inlined_calls(kernel.asm["ptx"]):
            agent().add_ptx(kernel.module, ptx.encode())
    return result


def adapt_triton_loading(compiler: ModuleType) -> None:
    wrap(compiler.CompiledKernel, "_init_handles", load_for_triton)


watch("triton.compiler.compiler", adapt_triton_loading, "its kernels lack their inlined calls")
