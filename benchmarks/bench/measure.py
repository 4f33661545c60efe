"""Runs setups on the GPU, and checks each run's answers."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from bench.answers import Json, Results, json_lines, mismatch, read_results, shortfalls
from bench.cells import Cell, Table
from bench.modules import Bench, without_events
from bench.process import Step
from bench.setups import Setup
from bench.workloads import Workload

LEAD_IN_BYTES = 256 << 20  # Filling these takes an H100 about 100 us.
MAX_FRUITLESS_RUNS = 2


@contextlib.contextmanager
def _file_in_memory() -> Iterator[Path]:
    """A container's /dev/shm may be too small for a trace."""
    descriptor = os.memfd_create("bench-trace")
    try:
        yield Path(f"/proc/{os.getpid()}/fd/{descriptor}")
    finally:
        os.close(descriptor)


class Measurer:
    def __init__(self, bench: Bench, table: Table, is_small: bool, is_standin: bool) -> None:
        self._bench = bench
        self._table = table
        self._is_small = is_small
        self._is_standin = is_standin
        self._results = bench.folder / "results.json"
        self._dump = bench.folder / "dump"

    def measure(self, setup: Setup, workloads: list[Workload]) -> None:
        """One process runs them all. If it fails at one, another goes on with the rest."""
        self._table.baselines[setup.name] = setup.baseline
        for workload in workloads:
            cell = self._table.cell(setup.name, workload.name)
            cell.failure = cell.failure or self._prepare(setup, workload)
        left = [w for w in workloads if not self._table.cell(setup.name, w.name).failure]
        fruitless = 0
        while left and not self._bench.clock.is_up():
            done, failure = self._run(setup, left)
            if self._bench.clock.is_up():
                break
            fruitless = 0 if done else fruitless + 1
            failed = left[done:] if fruitless == MAX_FRUITLESS_RUNS else left[done : done + 1]
            for workload in failed:
                self._table.cell(setup.name, workload.name).failure = failure or "it gave no times"
            left = left[done + len(failed) :]

    def _module(self, setup: Setup, workload: Workload) -> Path:
        ptx = self._bench.ptx(workload)
        if setup.code == "rewritten":
            return self._bench.folder / f"{ptx.stem}.rewritten.ptx"
        # The stand-in runs a fatbin through its PTX, but no cubin.
        is_ptx = setup.code == "ptx" or (self._is_standin and workload.is_triton)
        return ptx if is_ptx else self._bench.machine_code(workload)

    def _prepare(self, setup: Setup, workload: Workload) -> str:
        """Returns why it can't be run, or nothing."""
        bench = self._bench
        module = self._module(setup, workload)
        if bench.why_missing(workload) or setup.code != "rewritten" or module.exists():
            return bench.why_missing(workload)
        rewrite = ["rewrite", "-p", "mem-bytes", str(bench.ptx(workload)), "-o", str(module)]
        return bench.clock.run([bench.ptxprobe, *rewrite], bench.folder).failure

    def _program(self, setup: Setup, workloads: list[Workload]) -> list[str]:
        effort = setup.effort
        batches = 1 if self._is_small else effort.batches
        words: list[object] = [self._bench.helper("bench-workloads"), batches]
        words += (
            [0, int(setup.plants_nan), 4096]
            if self._is_small
            else [effort.pause_ms, int(setup.plants_nan), LEAD_IN_BYTES]
        )
        if setup.proton:
            words = [sys.executable, "-m", "bench.under_proton", setup.proton, batches]
        for w in workloads:
            launches = effort.tiny_launches if w.name == "tiny" else effort.launches
            words += [w.name, w.size, 1 if self._is_small else launches]
            if not setup.proton:
                words += [self._bench.shared_bytes(w), self._module(setup, w)]
        return [str(word) for word in words]

    def _quiet_spec(self, setup: Setup) -> list[str]:
        if not setup.quiet_builtin:
            return []
        return without_events(self._bench.prefix, setup.quiet_builtin, self._bench.folder)

    def _command(self, setup: Setup, workloads: list[Workload], trace: Path) -> list[str]:
        program = self._program(setup, workloads)
        if setup.options is None:
            return [*setup.tool, *program]
        ptxprobe = str(self._bench.ptxprobe)
        if setup.is_off:
            program = ["sh", "-c", '"$0" ctl $$ off >&2 && exec "$@"', ptxprobe, *program]
        return [
            ptxprobe,
            *("--assembler", self._bench.assembler, "--format", "json"),
            *("-o", self._results.name if setup.keeps_results else os.devnull),
            *(("--trace", str(trace)) if setup.events else ()),
            *setup.options(workloads),
            *self._quiet_spec(setup),
            "--",
            *program,
        ]

    def _run(self, setup: Setup, workloads: list[Workload]) -> tuple[int, str]:
        """Returns how many of them it got through, and why no more."""
        folder = self._bench.folder
        environment = {
            "PTXPROBE_CACHE_DIR": str(folder / "cache"),
            "PTXPROBE_CACHE_SIZE": "256M",
            "PTXPROBE_DUMP": str(self._dump) if setup.is_cold else "",
            "TRITON_CACHE_DIR": str(folder / "triton"),
        }
        self._results.write_text("")
        shutil.rmtree(self._dump, ignore_errors=True)
        with _file_in_memory() as trace:
            step = self._bench.clock.run(
                self._command(setup, workloads, trace), folder, environment
            )
            trace_bytes = trace.stat().st_size
        results = read_results(self._results.read_text(errors="replace"))
        lines = [line for line in json_lines(step.out) if "workload" in line]
        for workload, line in zip(workloads, lines, strict=False):
            cell = self._table.cell(setup.name, workload.name)
            if step.failure and self._bench.clock.is_up():
                continue  # It was cut off before its answers came.
            cell.runs += 1
            self._check_result(setup, workload, line, cell)
            if setup.options is not None and setup.keeps_results:
                _check_answers(setup, workload, line["launches"], results, cell)
            if len(lines) == len(workloads):
                cell.note_wrong(step.failure or _missing_events(setup, workloads, lines, results))
            if self._is_standin:
                continue
            _keep_figures(workload, line, results, cell)
            for index, value in enumerate(setup.timed(workload, results) if setup.timed else []):
                cell.samples[f"timed {index}"].append(value)
            if setup.events and len(workloads) == 1:
                cell.samples["trace_bytes"].append(trace_bytes / line["launches"])
                cell.samples["events"].append(setup.events(workload))
            if setup.is_cold and not (assembly := self._assemble_again(workload)).failure:
                cell.samples["assembly"].append(1e6 * assembly.seconds)
        return len(lines), step.failure

    def _check_result(self, setup: Setup, workload: Workload, line: Json, cell: Cell) -> None:
        """The program has checked some of it. All of it must be as in the plain run."""
        cell.checksum = line.get("checksum", "")
        plain = self._table.cells.get((setup.baseline, workload.name))
        if plain and plain.checksum and plain.checksum != cell.checksum:
            cell.note_wrong("the kernel's result differs from the plain run's")

    def _assemble_again(self, workload: Workload) -> Step:
        twin = next(self._dump.glob(f"*-{workload.name}.twin.ptx"), None)
        if twin is None:
            return Step("there is no twin")
        ptxas = "ptxas" if self._bench.assembler == "auto" else self._bench.assembler
        target = next(
            line.split()[1] for line in twin.read_text().splitlines() if line.startswith(".target")
        )
        command = [ptxas, f"-arch={target.rstrip(',')}", str(twin), "-o", "twin.cubin"]
        return self._bench.clock.run(command, self._bench.folder)


def _check_answers(
    setup: Setup, workload: Workload, launches: int, results: Results, cell: Cell
) -> None:
    for fault in shortfalls(results, workload.name, is_probed=setup.expects is not None):
        cell.note_wrong(fault)
    for wanted in setup.expects(workload) if setup.expects else []:
        cell.note_wrong(mismatch(results, workload.name, wanted, launches, setup.rate))


def _missing_events(
    setup: Setup, workloads: list[Workload], lines: list[Json], results: Results
) -> str | None:
    if setup.events is None or not results.summary:
        return None
    fired = sum(
        setup.events(w) * line["launches"] for w, line in zip(workloads, lines, strict=True)
    )
    delivered = results.summary["events"]["delivered"]
    return None if delivered == fired else f"its run delivered {delivered} events, for {fired}"


def _keep_figures(workload: Workload, line: Json, results: Results, cell: Cell) -> None:
    for quantity in ("kernel", "whole", "plain_kernel", "plain_whole"):
        cell.samples[quantity] += line.get(quantity, [])
    for quantity in ("first", "gpu_bytes", "shared_bytes"):
        if quantity in line:
            cell.samples[quantity].append(line[quantity])
    for entry in results.summary.get("kernels", []):
        if entry["kernel"] == workload.name:
            cell.footprint = entry
    cell.is_serialised |= any(
        warning.startswith(f"{workload.name}: ") and "serialised" in warning
        for warning in results.summary.get("warnings", [])
    )
