"""counters.py PREFIX: `--counters` beside Nsight Compute, on the benchmark's kernels."""

import csv
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOADS = {
    "saxpy": 1 << 24,
    "matmul": 1024,
    "transpose": 4096,
    "reduction": 1 << 24,
    "spmv": 1 << 20,
    "stencil": 4096,
    "triton_matmul": 4096,
    "triton_attention": 2048,
    "triton_softmax": 4096,
}
METRICS = {
    "l1_hit_rate": "l1tex__t_sector_hit_rate.pct",
    "l2_hit_rate": "lts__t_sector_hit_rate.pct",
    "dram_use": "dram__throughput.avg.pct_of_peak_sustained_elapsed",
    "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "issue_use": "sm__issue_active.avg.pct_of_peak_sustained_elapsed",
    "fma_use": "sm__inst_executed_pipe_fma.avg.pct_of_peak_sustained_elapsed",
    "lsu_use": "sm__inst_executed_pipe_lsu.avg.pct_of_peak_sustained_elapsed",
    "tensor_use": "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
    "dram_bytes": "dram__bytes.sum",
    "dram_bytes_per_second": "dram__bytes.sum.per_second",
    "instructions": "sm__inst_executed.sum",
}


def compile_triton(folder: str) -> dict[str, int]:
    """Returns each kernel's dynamic shared memory."""
    words = [str(word) for each in WORKLOADS.items() if "triton" in each[0] for word in each]
    command = [sys.executable, "-m", "bench.compile_triton", folder, *words]
    lines = subprocess.check_output(command, cwd=Path(__file__).parents[1]).splitlines()
    return {each["workload"]: each["shared"] for each in map(json.loads, lines)}


def program(prefix: Path, launches: int, folder: str, shared: dict[str, int]) -> list[str]:
    kernels = str(prefix / "share/ptxprobe/benchmarks/kernels.fatbin")
    command = [str(prefix / "libexec/ptxprobe/bench-workloads"), "1", "0", "0", "1048576"]
    for name, size in WORKLOADS.items():
        module = f"{folder}/{name}.cubin" if name in shared else kernels
        command += [name, str(size), str(launches), str(shared.get(name, 0)), module]
    return command


def output_of(tool: list[str], option: str, command: list[str]) -> list[str]:
    """`option` names the file that the tool writes."""
    with tempfile.NamedTemporaryFile("r") as report:
        whole = [*tool, option, report.name, *command]
        subprocess.run(whole, stdout=subprocess.DEVNULL, check=True)
        return Path(report.name).read_text().splitlines()


def main(folder: str) -> None:
    shared = compile_triton(folder)
    prefix = Path(sys.argv[1])
    tool = [str(prefix / "bin/ptxprobe"), "--counters", "memory,compute,occupancy"]
    lines = map(
        json.loads,
        output_of([*tool, "--format", "json"], "-o", program(prefix, 12, folder, shared)),
    )
    ours = {each["kernel"]: each["counters"] for each in lines if each["type"] == "kernel_profile"}
    # With the caches and clocks as the program leaves them, which a kernel's replay would not.
    tool = ["ncu", "--csv", "--print-units", "base", "--metrics", ",".join(METRICS.values())]
    tool += ["--cache-control", "none", "--clock-control", "none", "--replay-mode", "application"]
    table = output_of(tool, "--log-file", program(prefix, 3, folder, shared))
    theirs = list(csv.DictReader(line for line in table if line.startswith('"')))
    print("| Counter |", " | ".join(WORKLOADS), "|")
    print("|---" * (1 + len(WORKLOADS)) + "|")
    for name, metric in METRICS.items():
        cells = []
        for kernel in WORKLOADS:
            judged = statistics.median(
                float(row["Metric Value"].replace(",", ""))
                for row in theirs
                if (row["Kernel Name"], row["Metric Name"]) == (kernel, metric)
            )
            own = ours[kernel][name]
            is_rate = ".pct" in metric
            cells.append(
                f"{100 * own:.1f} / {judged:.1f}" if is_rate else f"{own:.4g} / {judged:.4g}"
            )
        print(f"| `{name}` |", " | ".join(cells), "|")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cubins:
        main(cubins)
