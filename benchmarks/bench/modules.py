"""The installed programs, and the workloads' code in each of its forms."""

import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from bench.answers import json_lines
from bench.process import Clock
from bench.workloads import Workload


def without_events(prefix: Path, builtin: str, folder: Path) -> list[str]:
    """Options that give JSON output the twins that the built-in has under text output."""
    text = (prefix / "share/ptxprobe/probes" / f"{builtin}.yaml").read_text()
    spec = folder / "quiet.yaml"
    spec.write_text(re.sub(r"^ +capture: .*\n", "", text, flags=re.MULTILINE))
    return ["--spec", str(spec)]


@dataclass
class Bench:
    """What every part of a run needs."""

    prefix: Path
    folder: Path  # For scratch files.
    clock: Clock
    assembler: str = "auto"
    triton_shared: dict[str, int] = field(default_factory=dict)  # Dynamic, by compiled workload.
    triton_failure: str = ""

    @property
    def ptxprobe(self) -> Path:
        return self.prefix / "bin/ptxprobe"

    def helper(self, name: str) -> Path:
        return self.prefix / "libexec/ptxprobe" / name

    def ptx(self, workload: Workload) -> Path:
        if workload.is_triton:
            return self.folder / f"{workload.name}.ptx"
        return self.prefix / "share/ptxprobe/benchmarks/kernels.ptx"

    def machine_code(self, workload: Workload) -> Path:
        return self.ptx(workload).with_suffix(".cubin" if workload.is_triton else ".fatbin")

    def shared_bytes(self, workload: Workload) -> int:
        return self.triton_shared.get(workload.name, 0)

    def why_missing(self, workload: Workload) -> str:
        """Empty if it has code."""
        if not workload.is_triton or workload.name in self.triton_shared:
            return ""
        return f"Triton did not compile it: {self.triton_failure}"

    def compile_triton(self, workloads: list[Workload]) -> None:
        words = [str(word) for w in workloads if w.is_triton for word in (w.name, w.size)]
        if not words:
            return
        step = self.clock.run(
            [sys.executable, "-m", "bench.compile_triton", self.folder, *words],
            self.folder,
            {"TRITON_CACHE_DIR": str(self.folder / "triton")},
        )
        self.triton_failure = step.failure
        self.triton_shared = {line["workload"]: line["shared"] for line in json_lines(step.out)}
