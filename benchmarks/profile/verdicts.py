"""Profiles the twelve slow programs and their fixes, and holds each verdict against the truth."""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

RULES = {
    "strides": "strided_access",
    "banks": "bank_conflicts",
    "divergence": "divergence",
    "spills": "spills",
    "occupancy": "low_occupancy",
    "atomics": "contended_atomics",
    "tail": "tail",
    "doubles": "accidental_doubles",
    "launches": "tiny_launches",
    "sync": "needless_wait",
    "pageable": "pageable_copy",
    "thrashing": "thrashing",
}


def nanoseconds(command: list[str]) -> int:
    return int(subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout)


def findings(ptxprobe: Path, command: list[str], trace: Path) -> list[Any]:
    with tempfile.NamedTemporaryFile("r") as report:
        options = ["--format", "json", "-o", report.name, "--trace", str(trace)]
        nanoseconds([str(ptxprobe), "profile", *options, "--", *command])
        return [line for line in map(json.loads, report) if line["type"] == "finding"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where ptxprobe is installed or built")
    parser.add_argument("traces", type=Path, help="a folder for the traces")
    parser.add_argument("names", nargs="*", default=list(RULES), help="of programs")
    options = parser.parse_args()
    ptxprobe = options.prefix / "bin/ptxprobe"
    options.traces.mkdir(exist_ok=True)
    print("| Program | First finding | Estimated gain | Real gain | Findings once fixed |")
    print("|---|---|---|---|---|")
    for name in options.names:
        slow = [str(options.prefix / "libexec/ptxprobe/slow-programs"), name]
        fixed = [*slow, "--fixed"]
        gain = nanoseconds(slow) - nanoseconds(fixed)
        first, *_ = [*findings(ptxprobe, slow, options.traces / f"{name}.trace"), {}]
        left = findings(ptxprobe, fixed, options.traces / f"{name}_fixed.trace")
        rule = first.get("probe")
        print(
            f"| {name} | {rule}{'' if rule == RULES[name] else ' (wrong)'}",
            f"| {(first.get('gain_ns') or 0) / 1e6:.1f} ms | {gain / 1e6:.1f} ms",
            f"| {', '.join(each['probe'] for each in left) or 'none'} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
