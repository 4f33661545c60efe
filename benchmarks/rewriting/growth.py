"""growth.py PTXPROBE [-p BUILTIN]... FILE...: what each built-in adds to PTX and to its assembly.

The figures are those of `ptxprobe rewrite`'s output, which holds the original too, over those of
its input. Times are processor times.
"""

import argparse
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path


def assembly_seconds(ptx: Path) -> float:
    target = re.search(r"\.target\s+sm_(\d+)(\w?)", ptx.read_text())
    assert target is not None, f"{ptx} has no .target"
    architecture = "sm_90" if int(target[1]) < 75 else f"sm_{target[1]}{target[2]}"
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = ["ptxas", f"-arch={architecture}", "-o", "/dev/null", str(ptx)]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def spread(ratios: dict[Path, float]) -> str:
    worst = max(ratios, key=lambda file: ratios[file])
    return f"{statistics.geometric_mean(ratios.values()):.1f}x | {ratios[worst]:.1f}x {worst.stem}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ptxprobe", type=Path)
    parser.add_argument("-p", dest="builtins", action="append", help="default: all")
    parser.add_argument("files", type=Path, nargs="+")
    options = parser.parse_intermixed_args()
    folder = options.ptxprobe.resolve().parents[1] / "share/ptxprobe/probes"
    plain = {file: min(assembly_seconds(file) for _ in range(2)) for file in options.files}
    print("| Built-in | Size | At worst | ptxas | At worst |\n|---|---|---|---|---|")
    for builtin in options.builtins or sorted(spec.stem for spec in folder.glob("*.yaml")):
        sizes, times = {}, {}
        for file in options.files:
            with tempfile.NamedTemporaryFile(suffix=".ptx") as own:
                command = [options.ptxprobe, "rewrite", "--no-trial", "-p", builtin, file]
                done = subprocess.run([*command, "-o", own.name], capture_output=True, text=True)
                if done.returncode != 0:
                    print(builtin, file.name, done.stderr.strip()[:200], file=sys.stderr)
                    continue
                sizes[file] = Path(own.name).stat().st_size / file.stat().st_size
                times[file] = assembly_seconds(Path(own.name)) / plain[file]
        if sizes:
            print(f"| `{builtin}` | {spread(sizes)} | {spread(times)} |", flush=True)


if __name__ == "__main__":
    main()
