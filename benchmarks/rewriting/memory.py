"""memory.py PTXPROBE [BUILTIN]...: what it takes to rewrite one kernel of 1 MB, and of 10 MB.

The kernel is a straight line of loads and multiply-adds, each on a source line of its own, with a
store on every fourth line and a branch on every fiftieth. A megabyte is a million bytes.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

MEGABYTE = 1_000_000
BUILTINS = ["mem-bytes", "hotspots", "inst-mix", "coalescing", "mem-latency", "mem-trace"]


def code_of_line(n: int) -> str:
    code = f"""\t.loc 1 {n + 1} 3
\tmad.wide.u32 \t%rd{n + 2}, %r0, {n % 7 * 4 + 4}, %rd0;
\tld.global.f32 \t%f{2 * n + 1}, [%rd{n + 2}+{n % 1024 * 4}];
\tfma.rn.f32 \t%f{2 * n + 2}, %f{2 * n + 1}, %f{2 * n + 1}, %f{2 * n};
"""
    if n % 4 == 3:
        code += f"\tst.global.f32 \t[%rd1+{n % 1024 * 4}], %f{2 * n + 2};\n"
    if n % 50 == 49:
        code += f"\tsetp.eq.u32 %p1, %r0, {n % 32};\n\t@%p1 bra L{n};\n"
        code += f"\tst.global.f32 [%rd1], %f0;\nL{n}:\n"
    return code


def kernel_of(size: int) -> str:
    lines: list[str] = []
    while size > 0:
        lines.append(code_of_line(len(lines)))
        size -= len(lines[-1])
    return f""".version 8.0
.target sm_90
.address_size 64
.file 1 "large.cu"
.visible .entry large(.param .u64 a, .param .u64 b) {{
.reg .b64 %rd<{len(lines) + 2}>; .reg .f32 %f<{2 * len(lines) + 1}>; .reg .pred %p1; .reg .b32 %r0;
ld.param.u64 %rd0, [a]; ld.param.u64 %rd1, [b]; mov.u32 %r0, %tid.x; mov.f32 %f0, 0f00000000;
{"".join(lines)}ret;
}}
"""


def rewrite(ptxprobe: Path, builtin: str, ptx: Path) -> str:
    output = ptx.with_suffix(".probed")
    command = [str(ptxprobe), "rewrite", "--no-trial", "-p", builtin, str(ptx), "-o", str(output)]
    _, status, used = os.wait4(os.posix_spawn(ptxprobe, command, os.environ), 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return (
        f"{used.ru_utime + used.ru_stime:.1f} s | {used.ru_maxrss * 1024 / MEGABYTE:,.0f} MB"
        f" | {output.stat().st_size / MEGABYTE:.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxprobe", type=Path)
    parser.add_argument("builtins", nargs="*", default=BUILTINS)
    options = parser.parse_args()
    print("| Built-in | Input | Processor time | Memory | Output |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for megabytes in (1, 10):
            ptx = Path(folder, "large.ptx")
            ptx.write_text(kernel_of(megabytes * MEGABYTE))
            for builtin in options.builtins:
                figures = rewrite(options.ptxprobe, builtin, ptx)
                print(f"| `{builtin}` | {megabytes} MB | {figures} |", flush=True)


if __name__ == "__main__":
    main()
