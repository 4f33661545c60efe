"""Gets the PTX of CuPy's kernels, and finds their source in the program's string literals.

NVRTC makes PTX on its way to a cubin, and CuPy keeps only the cubin.
The agent runs this in the namespace of frameworks.py.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import threading
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frameworks import Function, agent, watch, wrap

# ---- Where the user wrote a kernel's source


def statement(line: str) -> str:
    """Empty for a line that says too little to be told from others."""
    text = line.strip().rstrip(";")
    return text if re.search(r"\w.*[=(]", text) else ""


@functools.cache
def literals_in(file: str) -> list[list[tuple[str, int]]]:
    """For each line of each string literal, its statement and the file's line that holds it."""
    import ast
    import linecache

    lines = linecache.getlines(file)
    if not any(word in line for line in lines for word in ("cupy", "Kernel", "__global__")):
        return []
    try:
        tree = ast.parse("".join(lines))
    except (SyntaxError, ValueError):
        return []
    literals = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            own = node.value.split("\n")
        elif isinstance(node, ast.JoinedStr):
            own = [each.replace("{{", "{") for each in lines[node.lineno - 1 : node.end_lineno]]
        else:
            continue
        first, last = node.lineno, node.end_lineno or node.lineno
        literal: list[tuple[str, int]] = []
        for i, text in enumerate(own):
            if len(own) == last - first + 1:
                line = first + i
            else:  # It has escapes, or is made of several.
                rest = range(literal[-1][1] if literal else first, last + 1)
                line = next((at for at in rest if text.strip() in lines[at - 1]), rest[0])
            literal.append((statement(text), line))
        literals.append(literal)
    return [each for each in literals if any(text for text, _ in each)]


def program_files() -> list[str]:
    files = []
    frame: FrameType | None = sys._getframe()
    while frame:
        files.append(frame.f_code.co_filename)
        frame = frame.f_back
    for module in list(sys.modules.values()):
        if isinstance(module, ModuleType):  # Plain access would load a lazy one.
            files.append(str(object.__getattribute__(module, "__dict__").get("__file__")))
    installed = re.compile(r"/(site|dist)-packages/|/lib(64)?/python3\.|\.so$")
    return [each for each in dict.fromkeys(files) if not installed.search(each)]


def written_at(source: str) -> list[tuple[int, str, int]]:
    """For lines of `source`, a file and a line. Most of a literal must match, and the best wins."""
    numbers: dict[str, list[int]] = {}
    for number, line in enumerate(source.split("\n"), 1):
        numbers.setdefault(statement(line), []).append(number)
    matches = []
    for file in program_files():
        for literal in literals_in(file):
            own = [i for i, (text, _) in enumerate(literal) if text]
            starts = [at - i for i in own for at in numbers.get(literal[i][0], ())]
            start = max(set(starts), key=starts.count, default=0)
            if (count := starts.count(start)) * 2 > len(own):
                found = [(start + i, file, literal[i][1]) for i in range(own[0], own[-1] + 1)]
                matches.append((count, count / len(own), found))
    places = {place[0]: place for *_, found in sorted(matches) for place in found}
    return list(places.values())


# ---- Its PTX


class Compiled(BaseException):
    """Ends a compilation that is only for its PTX, before CuPy loads or stores anything."""


class Compilation(threading.local):
    cubin = b""
    ptx = b""
    is_for_ptx = False


compilation = Compilation()
CompileAgain = Callable[[tuple[str, ...]], None]  # With more options.


def compile_with_nvrtc(original: Function, /, program: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(program, *args, **kwargs)
    if getattr(program, "method", None) == "cubin":
        with contextlib.suppress(Exception):
            compilation.ptx = sys.modules["cupy.cuda.compiler"].nvrtc.getPTX(program.ptr)
            compilation.cubin = result[0]
        if compilation.is_for_ptx:
            raise Compiled
    return result


def ptx_of(cubin: bytes, compile_again: CompileAgain) -> bytes:
    """Empty unless a compilation gave that very cubin."""

    def is_compiled() -> bool:
        return compilation.cubin.rstrip(b"\0") == cubin.rstrip(b"\0")

    if not is_compiled():  # CuPy had it in its cache.
        compile_again(())
    return compilation.ptx if is_compiled() else b""


def with_lines(ptx: bytes, file: str, compile_again: CompileAgain) -> bytes:
    """The same code with line information that names `file`, or else `ptx` as it is."""

    def code(text: bytes) -> list[bytes]:
        return re.sub(rb"\.(loc|file)\s.*|\.section\s+\.debug_str[^}]*}|\0", b"", text).split()

    compile_again(("-lineinfo",))
    if code(compilation.ptx) != code(ptx):
        return ptx
    return re.sub(
        rb'(\.file\s+\d+\s+")[^"]*default_program', rb"\g<1>" + file.encode(), compilation.ptx
    )


def describe_module(original: Function, call: Any, module: int) -> None:
    import hashlib

    def compile_again(options: tuple[str, ...]) -> None:
        changes = {
            "options": call["options"] + options,
            "cache_in_memory": True,
            "log_stream": None,
        }
        compilation.is_for_ptx = True
        try:
            with contextlib.suppress(Compiled):
                original(**{**call, **changes})
        finally:
            compilation.is_for_ptx = False

    cubin = agent().module_bytes(module)
    if not cubin.startswith(b"\x7fELF"):
        return
    places = written_at(call["source"])
    digest = hashlib.sha256(cubin).hexdigest()
    own_name = re.search(rb"[0-9a-f]{32,}\.cubin\.cu", cubin)
    file = own_name[0].decode() if own_name else f"cupy-{digest[:12]}.cu"
    if b"nv_debug_ptx_txt" not in cubin and call.get("backend", "nvrtc") == "nvrtc":
        key = f"cupy {digest} {bool(places)}"
        ptx = agent().read_cache(key)
        if not ptx and (ptx := ptx_of(cubin, compile_again)):
            ptx = with_lines(ptx, file, compile_again) if places else ptx
            agent().write_cache(key, ptx)
        if ptx:
            agent().add_ptx(module, ptx)
    if places or own_name:
        agent().add_compiled({"source": file, "places": places})


def load_for_cupy(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    import inspect

    module = original(*args, **kwargs)
    with contextlib.suppress(Exception):  # Its kernels are then lifted.
        call = inspect.signature(original).bind(*args, **kwargs).arguments
        describe_module(original, call, module.ptr)
    return module


def adapt_cupy(compiler: ModuleType) -> None:
    wrap(compiler._NVRTCProgram, "compile", compile_with_nvrtc)
    wrap(compiler, "_compile_with_cache_cuda", load_for_cupy)


watch("cupy.cuda.compiler", adapt_cupy, "its kernels have no PTX")
