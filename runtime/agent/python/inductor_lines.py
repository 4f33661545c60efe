"""Finds the model's line behind each line of the kernels that torch.compile generates.

It reads what Inductor leaves anyway, also after a hit in its caches, and changes no setting:

- Dynamo's graph has the stack of each node.
- Comments in the generated code name those nodes, and the ATen operators that they became.
- The printed graph of those operators has the lines of backward nodes, which Dynamo never saw.

Nothing records which operator a line of Triton came from, so they are matched by what they compute.
The agent runs this in the namespace of frameworks.py.
"""

from __future__ import annotations

import os
import re
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from frameworks import Function, agent, watch, wrap

# ---- Where each node was traced


class TracedNode:
    def __init__(self, frames: list[list[Any]], code: str, module: str) -> None:
        self.frames = frames  # File, line and function, innermost first.
        self.code = code  # The text of the innermost.
        self.module = module


traced_graphs: dict[str, dict[str, TracedNode]] = {}


def compile_id() -> str:
    return str(sys.modules["torch._guards"].CompileContext.current_compile_id())


def layer_path(meta: dict[str, Any]) -> str:
    """Turns Dynamo's `L['self']._modules['blocks'][3].fc` into `blocks.3.fc`."""
    stack = list((meta.get("nn_module_stack") or {}).values())
    names = re.findall(r"\w+", re.sub(r"[LG]\['\w+'\]", "", stack[-1][0])) if stack else []
    return ".".join(name for name in names if name not in ("getattr", "_modules", "_orig_mod"))


def note_traced_graph(original: Function, /, graph: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        nodes = traced_graphs.setdefault(compile_id(), {})
        for node in graph.graph.nodes:
            trace = node.meta.get("stack_trace") or ""
            found = re.findall(r'File "(.+)", line (\d+), in (.+)(?:\n {4}(.*))?', trace)[::-1]
            if found:
                frames = [[file, int(line), function] for file, line, function, _ in found]
                nodes[node.name] = TracedNode(frames, found[0][3].strip(), layer_path(node.meta))
    except Exception as error:
        warn_of_lacking_lines(error)
    return original(graph, *args, **kwargs)


def nodes_by_printed_line(printed: str, traced: dict[str, TracedNode]) -> dict[str, TracedNode]:
    """The graph may be from a cache, and older than the file. So its lines go by their text."""
    by_code: dict[str, list[TracedNode]] = {}
    for node in traced.values():
        by_code.setdefault(node.code, []).append(node)
    nodes, current = {}, None
    for text in printed.splitlines():
        if place := re.match(r"\s*#.*File: .+?:(\d+) in .+?, code: (.*)", text):
            same = by_code.get(place[2].strip(), [])
            same = [node for node in same if node.frames[0][1] == int(place[1])] or same
            current = common_part(same) if same else None
        elif text.lstrip().startswith("# No stacktrace"):
            current = None
        elif current and (assignment := re.match(r"\s*(\w+)(: .*?)? = ", text)):
            nodes[assignment[1]] = current
    return nodes


def common_part(nodes: list[TracedNode]) -> TracedNode | None:
    """The innermost frames that all share, as a layer's line does in each of the layers."""
    frames = []
    for level in zip(*(node.frames for node in nodes)):  # noqa: B905 (Python 3.9)
        if any(frame != level[0] for frame in level):
            break
        frames.append(level[0])
    modules = {node.module for node in nodes}
    module = modules.pop() if len(modules) == 1 else ""
    return TracedNode(frames, nodes[0].code, module) if frames else None


# ---- Which ATen operators a line of Triton may belong to

ONLY_MOVES = {
    *("to", "broadcast_to", "reshape", "convert_element_type", "view", "_unsafe_view", "expand"),
    *("permute", "clone", "slice", "select", "squeeze", "unsqueeze", "alias", "getitem", "split"),
}
MOMENTS = {"mean", "var_mean", "var"}
SOFTMAX = {"prepare_softmax_online"}
# Besides the operator of the same name.
ALSO_MADE_BY = {
    "add": {"sum", "cumsum", "index_put", "addmm", "fma", "lerp"} | MOMENTS,
    "sub": {"lerp"} | MOMENTS | SOFTMAX,
    "mul": {"pow", "prod", "div", "fma", "lerp"} | MOMENTS,
    "div": {"reciprocal", "pow"} | MOMENTS,
    "sqrt": {"pow"},
    "exp": SOFTMAX,
    "sum": MOMENTS | SOFTMAX,
    "max2": {"amax", "max"} | SOFTMAX,
    "min2": {"amin", "min"},
    "maximum": {"amax", "max", "relu", "clamp_min"},
    "minimum": {"amin", "min", "clamp_max"},
    "welford": MOMENTS,
    "online": SOFTMAX,
}
SPELLINGS = {"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "div", "USub": "neg"}
SPELLINGS |= {"truediv": "div", "fdiv": "div", "Gt": "gt", "Lt": "lt", "GtE": "ge", "LtE": "le"}


class Step:
    """An ATen node, or a line of Triton."""

    def __init__(self, op: str, inputs: list[Step], numbers: list[float]) -> None:
        self.op = op
        self.inputs = [each.source() for each in inputs]
        self.numbers: list[float] = numbers + [
            n for each in self.inputs if each.op == "full" for n in each.numbers
        ]

    def source(self) -> Step:
        return self.inputs[0] if self.op in ONLY_MOVES and self.inputs else self

    def may_be_part_of(self, node: Step) -> bool:
        return node.op == self.op or node.op in ALSO_MADE_BY.get(self.op, ())

    def has_inputs_of(self, node: Step) -> bool:
        """False only if this line clearly computes from other values than the node does."""
        if node.op != self.op:
            return True
        computed = [each for each in self.inputs if each.op not in ("load", "full", "")]
        if not all(any(map(each.may_be_part_of, [node, *node.inputs])) for each in computed):
            return False
        return not (self.numbers and node.numbers) or any(
            abs(own - other) <= 1e-6 * abs(other) for own in self.numbers for other in node.numbers
        )


def step_of(tree: Any, known: dict[str, Step]) -> Step:
    kind = type(tree).__name__
    if kind == "Name":
        return known.get(tree.id) or Step("", [], [])
    if kind == "Constant" and type(tree.value) in (int, float):
        return Step("full", [], [tree.value])
    if kind == "Subscript":
        return step_of(tree.value, known)
    if kind == "UnaryOp" and type(tree.operand).__name__ == "Constant":
        return Step("full", [], [-number for number in step_of(tree.operand, known).numbers])
    if kind in ("BinOp", "UnaryOp", "Compare"):
        name = type(tree.ops[0] if kind == "Compare" else tree.op).__name__
        parts = [
            getattr(tree, part) for part in ("left", "right", "operand") if hasattr(tree, part)
        ]
        parts += getattr(tree, "comparators", [])
        return Step(SPELLINGS.get(name, name), [step_of(part, known) for part in parts], [])
    if kind != "Call":
        return Step("", [], [])
    name = getattr(tree.func, "attr", "").removesuffix("_rn")
    name = name.split("_")[0] if name.startswith(("welford", "online_softmax")) else name
    parts = [tree.func.value] if name == "to" else tree.args
    parts = {"load": [], "store": parts[1:2], "full": parts[1:2], "sum": parts[:1]}.get(name, parts)
    return Step(SPELLINGS.get(name, name), [step_of(part, known) for part in parts], [])


def match_lines(source: str, nodes: list[Step]) -> list[tuple[int, list[int]]]:
    """For each line of a kernel that computes, loads or stores, the nodes that it may be of."""
    import ast

    known: dict[str, Step] = {}
    lines: list[tuple[int, Step]] = []
    statements = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.stmt)]
    for statement in sorted(statements, key=lambda each: each.lineno):
        if isinstance(statement, (ast.Assign, ast.Expr)):
            lines.append((statement.lineno, step_of(statement.value, known).source()))
            for target in getattr(statement, "targets", []):
                known.update(
                    (name.id, lines[-1][1])
                    for name in ast.walk(target)
                    if isinstance(name, ast.Name)
                )

    def owners(step: Step) -> list[int]:
        alike = [i for i, node in enumerate(nodes) if step.may_be_part_of(node)]
        return [i for i in alike if step.has_inputs_of(nodes[i])] or alike

    def neighbours(step: Step) -> list[Step]:
        if step.op == "load":
            return [user for _, user in lines if step in user.inputs]
        return step.inputs if step.op == "store" else [step]

    found = [
        (line, sorted({i for each in neighbours(step) for i in owners(each)}))
        for line, step in lines
    ]
    return [(line, indexes) for line, indexes in found if indexes]


# ---- The generated file

SOURCE_NODES = re.compile(r"Source Nodes: \[(.*?)\]")
DEFINITION = re.compile(
    r"^# kernel path: (.+)\n((?:#.*\n)*)(\w+) = async_compile\.triton\('\w+', '''((?s:.*?))'''",
    re.M,
)


def source_names(comment: str) -> list[str]:
    found = SOURCE_NODES.search(comment)
    return found[1].split(", ") if found else []


class GeneratedKernel:
    """Several calls may share it. Each lists its own source nodes, in the same order."""

    def __init__(self, path: str, comments: str, source: str) -> None:
        self.file = os.path.basename(path)
        self.sources = source_names(comments)
        self.source_of = {
            node: name
            for name, nodes in re.findall(r"^#\s+(\w+) => (.+)", comments, re.M)
            for node in nodes.split(", ")
        }
        self.nodes: dict[str, Step] = {}
        pattern = r"^#\s+%(\w+) .*call_function\[target=([\w.]+)\]\(args = (.*), kwargs"
        for name, target, arguments in re.findall(pattern, comments, re.M):
            op = target.split(".")[3 if target.startswith("torch.ops.") else -1]
            inputs = [self.nodes.get(each) for each in re.findall(r"%(\w+)", arguments)]
            numbers = re.findall(
                r"[(,] ?(-?\d[\d.]*(?:e[-+]?\d+)?)(?=[,)])", re.sub(r"\[.*?\]", "", arguments)
            )
            self.nodes[name] = Step(
                op, [each for each in inputs if each], list(map(float, numbers))
            )
        self.by_line = match_lines(source, list(self.nodes.values()))

    def operations(
        self, sources: list[str], traced: dict[str, TracedNode], backward: dict[str, TracedNode]
    ) -> list[dict[str, Any]]:
        is_paired = len(sources) == len(self.sources)
        own_name = dict(zip(self.sources, sources)) if is_paired else {}  # noqa: B905 (Python 3.9)
        operations = []
        for name, step in self.nodes.items():
            source = self.source_of.get(name, "")
            # A backward node is its own source.
            node = (backward if backward and source == name else traced).get(
                own_name.get(source, "")
            )
            frames, module = (node.frames, node.module) if node else ([], "")
            operations.append({"frames": frames, "module": module, "op": "aten::" + step.op})
        return operations


def describe_generated(
    path: str, text: str, traced: dict[str, TracedNode], printed_backward: str
) -> dict[str, Any]:
    """As session/stacks/compiled_code.h reads it."""
    backward = nodes_by_printed_line(printed_backward, traced)
    defined = {
        name: GeneratedKernel(file, comments, source)
        for file, comments, name, source in DEFINITION.findall(text)
    }
    kernels: list[dict[str, Any]] = []
    sources: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if SOURCE_NODES.search(line):
            sources = source_names(line)
            continue
        if (call := re.match(r"\s+(\w+)\.run\(", line)) and call[1] in defined:
            kernel = defined[call[1]]
            own = {
                "operations": kernel.operations(sources, traced, backward),
                "file": kernel.file,
                "by_line": kernel.by_line,
            }
        elif "extern_kernels." in line or "torch.ops." in line:
            nodes = [backward.get(name) or traced.get(name) for name in sources[-1:]]
            own = {
                "operations": [
                    {"frames": n.frames, "module": n.module, "op": ""} for n in nodes if n
                ]
            }
        else:
            continue
        if not line.lstrip().startswith("#"):
            kernels.append({"launched_at": [path, number], **own})
    return {"generated": [path], "kernels": kernels}


def note_generated(original: Function, /, graph: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        path = sys.modules["torch._inductor.codecache"].get_path(graph.cache_key, "py")[2]
        printed = graph.inductor_post_grad_graph_str if graph.fx_kwargs.get("is_backward") else ""
        with open(path, encoding="utf-8") as file:
            described = describe_generated(
                path, file.read(), traced_graphs.get(compile_id(), {}), printed
            )
        agent().add_compiled(described)
    except Exception as error:
        warn_of_lacking_lines(error)
    return original(graph, *args, **kwargs)


LACKS_LINES = "the kernels of torch.compile lack the model's lines"


def warn_of_lacking_lines(error: Exception) -> None:
    agent().warn_of_version("torch._inductor", repr(error), LACKS_LINES)


def follow_tracing(compile_fx: ModuleType) -> None:
    wrap(compile_fx, "compile_fx", note_traced_graph)


def follow_generating(output_code: ModuleType) -> None:
    wrap(output_code.CompiledFxGraph, "post_compile", note_generated)


watch("torch._inductor.compile_fx", follow_tracing, LACKS_LINES)
watch("torch._inductor.output_code", follow_generating, LACKS_LINES)
