"""What the agent's scripts read from the frameworks' texts. tests/gpu runs the real frameworks."""

import sys
import tempfile
import types
import unittest
from pathlib import Path

agent = types.ModuleType("ptxprobe")
for script in ("frameworks", "cupy_kernels", "triton_calls", "inductor_lines", "xla_lines"):
    path = Path(__file__).parents[3] / "runtime/agent/python" / f"{script}.py"
    exec(compile(path.read_text(), "<ptxprobe>", "exec"), vars(agent))

# Two calls of one kernel, as Inductor writes them for two layers.
INDUCTOR = """\
# kernel path: /cache/abc.py
# Topologically Sorted Source Nodes: [a, b, c], Original ATen: [aten.mul, aten.log]
# Source node to ATen node mapping:
#   a => mul
#   b => log
#   c => mul_1
# Graph fragment:
#   %mul : Tensor = call_function[target=torch.ops.aten.mul.Tensor](args = (%x, 3), kwargs = {})
#   %log : Tensor = call_function[target=torch.ops.aten.log.default](args = (%mul,), kwargs = {})
#   %mul_1 : Tensor = call_function[target=torch.ops.aten.mul.Tensor](args = (%log, 5), kwargs = {})
fused = async_compile.triton('fused', '''
def fused(x, out):
    tmp0 = tl.load(x)
    tmp1 = tl.full([1], 3.0, tl.float32)
    tmp2 = tmp0 * tmp1
    tmp3 = tl_math.log(tmp2)
    tmp4 = tmp3 * 5.0
    tl.store(out, tmp4)
''', device_str='cuda')
def call():
    # Topologically Sorted Source Nodes: [a, b, c], Original ATen: [aten.mul, aten.log]
    fused.run(x, y)
    # Topologically Sorted Source Nodes: [a_1, b_1, c_1], Original ATen: [aten.mul, aten.log]
    fused.run(y, z)
"""

HLO = """\
FileNames
1 "/m\\303\\251.py"

FunctionNames
1 "<module>"
2 "f"

FileLocations
1 {file_name_id=1 function_name_id=1 line=11 end_line=11 column=0 end_column=0}
2 {file_name_id=1 function_name_id=2 line=8 end_line=8 column=4 end_column=9}

StackFrames
1 {file_location_id=1 parent_frame_id=1}
2 {file_location_id=2 parent_frame_id=2}

%inner (p: f32[8]) -> f32[8] {
  ROOT %div.3 = f32[8]{0} divide(%p, %p), metadata={op_name="jit(f)/div" stack_frame_id=2}
}

ENTRY %main (x: f32[8]) -> f32[8] {
  ROOT %loop_fusion.2 = f32[8]{0} fusion(%x), kind=kLoop, calls=%inner
}
"""


class Scripts(unittest.TestCase):
    def test_each_call_of_an_inductor_kernel_has_its_own_nodes(self):
        names = ["a", "b", "c", "a_1", "b_1", "c_1"]
        traced = {
            name: agent.TracedNode([["/model.py", 10 + i % 3, "forward"]], "", f"layers.{i // 3}")
            for i, name in enumerate(names)
        }
        kernels = agent.describe_generated("/cache/g.py", INDUCTOR, traced, "")["kernels"]
        self.assertEqual([each["launched_at"][1] for each in kernels], [22, 24])
        for layer, kernel in enumerate(kernels):
            operations = kernel["operations"]
            lines = {
                line: [operations[i]["frames"][0][1] for i in indexes]
                for line, indexes in kernel["by_line"]
            }
            self.assertEqual(lines, {3: [10], 5: [10], 6: [11], 7: [12], 8: [12]})
            self.assertEqual({each["module"] for each in operations}, {f"layers.{layer}"})

    def test_xlas_frames_are_used_only_if_they_are_of_this_program(self):
        [kernel] = agent.describe_hlo(HLO, 'loc("m.py":11:0) loc("m.py":8:4 to :9)')["kernels"]
        self.assertEqual(kernel["name"], "loop_fusion_2")
        self.assertEqual(
            kernel["operations"][0]["frames"], [["/mé.py", 8, "f"], ["/mé.py", 11, "<module>"]]
        )
        [stale] = agent.describe_hlo(HLO, 'loc("m.py":12:0) loc("m.py":9:4 to :9)')["kernels"]
        self.assertEqual(stale["operations"], [])

    def test_tritons_comments_become_inlined_calls_on_the_same_line(self):
        ptx = "\t.loc\t2 263 15  // std.py:263:15 @[ gone.py:1:1 @[ my k.py:9:15 ] ]\n"
        files = '.file 1 "/a/my k.py"\n.file 2 "/b/std.py"\n'
        self.assertEqual(
            agent.with_inlined_calls(ptx + files).split("\n")[0],
            f"\t.loc 1 9 15 .loc 2 263 15, function_name {agent.INLINED_NAME}, inlined_at 1 9 15",
        )
        self.assertEqual(agent.with_inlined_calls(".loc 1 9 15  // k.py:9:15\n" + files), "")

    def test_cupys_source_is_found_in_the_literal_that_matches_best(self):
        program = [
            "import cupy",
            'OTHER = """f(x) {',
            "  a = 1;",
            '  c = 3; }"""',
            'OWN = """\\',
            "f(x) {",
            "  a = 1;",
            '  b = 2; }"""',
            'JOINED = ("u = v;\\n"',
            '          "w = u;\\n")',
        ]
        with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
            print(*program, sep="\n", file=file, flush=True)
            sys.modules["program"] = types.ModuleType("program")
            sys.modules["program"].__file__ = file.name
            source = ["#define X", "f(x) {", "  a = 1;", "  b = 2; }", "", "u = v;", "w = u;"]
            places = agent.written_at("\n".join(source))
        found = {at: line for at, name, line in places if name == file.name}
        self.assertEqual(found, {2: 6, 3: 7, 4: 8, 6: 9, 7: 10})


unittest.main()
