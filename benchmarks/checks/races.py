"""races.py PREFIX: `races` beside racecheck. PREFIX is where ptxprobe is installed or built."""

import json
import subprocess
import sys
from pathlib import Path

WORKLOADS = [("matmul", 1024), ("reduction", 1 << 24)]


def main() -> None:
    prefix = Path(sys.argv[1])
    kernels = str(prefix / "share/ptxprobe/benchmarks/kernels.fatbin")
    program = [str(prefix / "libexec/ptxprobe/bench-workloads"), "1", "0", "0", "1048576"]
    for name, size in WORKLOADS:
        program += [name, str(size), "1", "0", kernels]
    for tool in (
        [],
        [str(prefix / "bin/ptxprobe"), "-p", "races"],
        ["compute-sanitizer", "--tool", "racecheck", "--log-file", "/dev/null"],
    ):
        output = subprocess.run([*tool, *program], stdout=subprocess.PIPE, check=True).stdout
        for (name, _), line in zip(WORKLOADS, output.splitlines(), strict=True):
            time = json.loads(line)["kernel"][0]
            print(tool[2] if tool else "plain", name, f"{time:.0f} us", flush=True)


if __name__ == "__main__":
    main()
