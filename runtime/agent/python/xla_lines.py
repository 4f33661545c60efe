"""Finds the Python lines behind the operations in each of XLA's fused kernels.

They are in the metadata of the optimised HLO, where a fusion has the name of its kernel.
The agent runs this in the namespace of frameworks.py.
"""

from __future__ import annotations

import re
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frameworks import Function, agent, watch, wrap

# XLA computes these with polynomials and divisions.
APPROXIMATED = (
    "exponential exponential-minus-one log log-plus-one logistic tanh erf power "
    "sine cosine tan atan2 cbrt"
)
# The HLO operations that an instruction with such a PTX opcode may be part of.
HLO_OF_OPCODE = {
    "add*.*f[136][624]*": "add subtract reduce reduce-window scatter dot " + APPROXIMATED,
    "sub*.*f[136][624]*": "subtract " + APPROXIMATED,
    "mul*.*f[136][624]*": "multiply dot " + APPROXIMATED,
    "fma*": "add subtract multiply reduce dot " + APPROXIMATED,
    "div*f[36][24]": "divide logistic tanh erf tan atan2 log-plus-one",
    "rcp*": "divide logistic tanh erf tan atan2 power",
    "sqrt*": "sqrt rsqrt",
    "rsqrt*": "sqrt rsqrt",
    "ex2*": "exponential exponential-minus-one logistic tanh erf power cbrt",
    "lg2*": "log log-plus-one power cbrt",
    "tanh*": "tanh",
    "cvt*f16*": "convert",
    "*mma*": "dot",
}


class HloText:
    def __init__(self, text: str) -> None:
        self.tables: dict[str, dict[str, str]] = {}
        self.computations: dict[str, list[tuple[str, str, str]]] = {}  # Name, opcode, whole line.
        table: dict[str, str] = {}
        instructions: list[tuple[str, str, str]] = []
        for line in text.splitlines():
            if line.isalpha():
                table = self.tables[line] = {}
            elif entry := re.match(r"(\d+) (.*)", line):
                table[entry[1]] = entry[2]
            elif start := re.match(r"(?:ENTRY )?%?([\w.-]+) .*\{$", line):
                instructions = self.computations[start[1]] = []
            elif found := re.match(r"\s+(?:ROOT )?%?([\w.-]+) = .*? ([a-z][\w-]*)\(", line):
                instructions.append((found[1], found[2], line))

    def frames(self, line: str) -> list[list[Any]]:
        """Innermost first."""
        if place := re.search(r'source_file="(.*?)" source_line=(\d+)', line):
            return [[place[1], int(place[2]), ""]]
        frames: list[list[Any]] = []
        number = attribute("stack_frame_id", line)
        while frame := self.tables.get("StackFrames", {}).get(number):
            location = self.tables["FileLocations"][attribute("file_location_id", frame)]
            file = self.tables["FileNames"][attribute("file_name_id", location)]
            function = self.tables["FunctionNames"][attribute("function_name_id", location)]
            frames.append([unquoted(file), int(attribute("line", location)), unquoted(function)])
            # The first frame has no parent, which shows from where the text counts them.
            none = int(attribute("parent_frame_id", self.tables["StackFrames"]["1"]))
            number = str(min(int(attribute("parent_frame_id", frame)) - none, int(number) - 1))
        return frames

    def inside(self, line: str) -> list[tuple[str, str, str]]:
        """The instructions of a fusion, and of the fusions in it."""
        own = self.computations.get(attribute("calls", line), [])
        return own + [inner for _, _, each in own for inner in self.inside(each)]


def attribute(name: str, line: str) -> str:
    found = re.search(rf'\b{name}=(?:"(.*?)"|%?([\w.-]+))', line)
    return found[1] or found[2] or "" if found else ""


def unquoted(text: str) -> str:
    """XLA escapes a string's bytes as C does."""
    return text[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def describe_hlo(text: str, traced_text: str) -> dict[str, Any]:
    """As session/stacks/compiled_code.h reads it. `traced_text` is the MLIR behind it."""
    hlo = HloText(text)
    # An executable from a cache has the lines of the program as it was then.
    places = set(re.findall(r'loc\("[^"]*":(\d+):(\d+)', traced_text))
    is_current = all(
        (attribute("line", each), attribute("column", each)) in places
        for each in hlo.tables.get("FileLocations", {}).values()
    )
    fusions: dict[str, list[tuple[str, str, str]]] = {}
    for instructions in hlo.computations.values():
        for name, opcode, line in instructions:
            if opcode == "fusion":  # Equal ones share the kernel of the first.
                kernel = re.sub(r"\W", "_", attribute("deduplicated_name", line) or name)
                fusions.setdefault(kernel, []).extend(hlo.inside(line))
    kernels = []
    for kernel, instructions in fusions.items():
        traced = [(opcode, line, hlo.frames(line)) for _, opcode, line in instructions]
        traced = [each for each in traced if each[0] not in ("parameter", "constant") and each[2]]
        if not is_current:
            traced = []
        operations = [
            {"frames": frames, "op": attribute("op_name", line), "module": ""}
            for _, line, frames in traced
        ]
        by_opcode = [
            (glob, [i for i, each in enumerate(traced) if each[0] in opcodes.split()])
            for glob, opcodes in HLO_OF_OPCODE.items()
        ]
        kernels.append({"name": kernel, "operations": operations, "by_opcode": by_opcode})
    return {"kernels": kernels}


def note_executable(
    original: Function, /, backend: Any, computation: Any, *args: Any, **kwargs: Any
) -> Any:
    executable = original(backend, computation, *args, **kwargs)
    if "cuda" not in backend.platform_version:
        return executable
    try:
        traced = computation.operation.get_asm(enable_debug_info=True, large_elements_limit=16)
        for module in executable.hlo_modules():
            described = describe_hlo(module.to_string(), traced)
            agent().add_compiled(described)
    except Exception as error:
        agent().warn_of_version("jax", repr(error), LACKS_JAX_LINES)
    return executable


def follow_xla(compiler: ModuleType) -> None:
    wrap(compiler, "compile_or_get_cached", note_executable)


LACKS_JAX_LINES = "its kernels lack the lines of their operations"
watch("jax._src.compiler", follow_xla, LACKS_JAX_LINES)
