"""xla_program.py LINE...: says that XLA fused roots from these lines of model.py into a kernel."""

import importlib
import sys
from types import SimpleNamespace

sys.path.insert(0, __file__.removesuffix("xla_program.py") + "site-packages")
importlib.import_module("jax")
framework = importlib.import_module("framework")
compiler = importlib.import_module("jax._src.compiler")


def instruction(opcode, line):
    metadata = f'op_name="jit(f)/{opcode}" source_file="/model.py" source_line={line}'
    return f"  %x{line} = f32[32] {opcode}(%p), metadata={{{metadata}}}\n"


hlo = "%fused (p: f32[32]) -> f32[32] {\n" + instruction("add", 1)
hlo += "".join(instruction("sqrt", line) for line in sys.argv[1:]) + "}\n"
hlo += "ENTRY %main () -> f32[32] {\n  ROOT %root = f32[32] fusion(%p), calls=%fused\n}\n"
computation = SimpleNamespace(
    operation=SimpleNamespace(get_asm=lambda **_: ""),
    hlo_modules=lambda: [SimpleNamespace(to_string=lambda: hlo)],
)
compiler.compile_or_get_cached(SimpleNamespace(platform_version="cuda"), computation)
framework.root(-1)
