"""The rows of the table: what each needs to have run, and how it is judged."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from bench.cells import Cell, Table
from bench.stats import Estimate
from bench.workloads import Workload

MIB = 1 << 20

Figure = Callable[[Table, str, str], float | None]  # Of a setup and a workload.
Verdict = Literal["met", "missed", "wrong answer", "not measured"]


@dataclass(frozen=True)
class Target:
    """A figure of each of the setup's cells, combined into one, must be within a bound."""

    setup: str
    what: str
    figure: Figure
    combine: Callable[[list[float]], float]
    bound: float
    unit: str
    is_least: bool = False
    only: Callable[[Table, str], bool] = lambda _, workload: workload != "tiny"


@dataclass(frozen=True)
class Judgement:
    target: Target
    value: float | None
    verdict: Verdict
    measured: int  # Of the cells that count,
    cells: int  # which are these many.


def judge(target: Target, table: Table) -> Judgement:
    cells: dict[str, Cell] = {
        workload: cell
        for (setup, workload), cell in table.cells.items()
        if setup == target.setup and target.only(table, workload)
    }
    figures = [target.figure(table, target.setup, workload) for workload in cells]
    values = [figure for figure in figures if figure is not None]
    value = target.combine(values) if values else None
    verdict: Verdict
    if any(cell.wrong for cell in cells.values()):
        verdict = "wrong answer"
    elif value is None:
        verdict = "not measured"
    else:
        is_met = value >= target.bound if target.is_least else value <= target.bound
        verdict = "met" if is_met else "missed"
    return Judgement(target, value, verdict, len(values), len(cells))


def _median(estimate: Estimate | None, scale: float = 1) -> float | None:
    return estimate.median * scale if estimate else None


def _quotient(top: Estimate | None, bottom: Estimate | None) -> float | None:
    return top.median / bottom.median if top and bottom and bottom.median > 0 else None


def _own(quantity: str, scale: float = 1) -> Figure:
    return lambda table, setup, workload: _median(table.value(setup, workload, quantity), scale)


def _ratio(quantity: str) -> Figure:
    return lambda table, setup, workload: _median(table.ratio(setup, workload, quantity))


def _excess(quantity: str, scale: float = 1) -> Figure:
    return lambda table, setup, workload: _median(table.excess(setup, workload, quantity), scale)


def _per(top: str, bottom: str, scale: float = 1) -> Figure:
    def figure(table: Table, setup: str, workload: str) -> float | None:
        value = _quotient(table.value(setup, workload, top), table.value(setup, workload, bottom))
        return None if value is None else value * scale

    return figure


def _growth(key: str) -> Figure:
    def figure(table: Table, setup: str, workload: str) -> float | None:
        sides = table.cell(setup, workload).footprint
        if not sides or sides["before"][key] is None or sides["after"][key] is None:
            return None
        return float(sides["after"][key] - sides["before"][key])

    return figure


def _serialised(table: Table, setup: str, workload: str) -> float | None:
    cell = table.cell(setup, workload)
    return float(cell.is_serialised) if cell.footprint else None


def _below_ncu(table: Table, setup: str, workload: str) -> float | None:
    whole = table.value("ncu-source", workload, "whole")
    return _quotient(whole, table.value(setup, workload, "whole"))


def _beyond_assembly(table: Table, setup: str, workload: str) -> float | None:
    first, ptxas = table.excess(setup, workload, "first"), table.value(setup, workload, "assembly")
    return (first.median - ptxas.median) / 1000 if first and ptxas else None


def _timed_pairs(table: Table, setup: str, workload: str) -> list[tuple[float, float]]:
    """What the setup's probes timed, beside the same at one warp in 64."""
    pairs = [
        (table.value(setup, workload, name), table.value(f"{setup}/64", workload, name))
        for name in table.cell(setup, workload).samples
        if name.startswith("timed ")
    ]
    return [(heavy.median, light.median) for heavy, light in pairs if heavy and light]


def _share_moved(table: Table, setup: str, workload: str) -> float | None:
    pairs = _timed_pairs(table, setup, workload)
    return max((abs(heavy - light) for heavy, light in pairs), default=None)


def _lifetime_moved(table: Table, setup: str, workload: str) -> float | None:
    pairs = _timed_pairs(table, setup, workload)
    return max((100 * abs(heavy / light - 1) for heavy, light in pairs), default=None)


def _just(name: str) -> Callable[[Table, str], bool]:
    return lambda _, workload: workload == name


def _every(_table: Table, _workload: str) -> bool:
    return True


def _lasts_100_us(table: Table, workload: str) -> bool:
    plain = table.value("plain", workload, "kernel")
    return workload != "tiny" and (plain is None or plain.median >= 100)


def _mean(setup: str, bound: float) -> Target:
    mean = statistics.geometric_mean
    return Target(setup, "kernel time, geometric mean", _ratio("kernel"), mean, bound, "x")


def _worst(setup: str, bound: float) -> Target:
    return Target(setup, "kernel time, worst", _ratio("kernel"), max, bound, "x")


def _launch(setup: str, bound: float) -> Target:
    what = "added to a one-block launch"
    return Target(setup, what, _excess("whole"), max, bound, "us", only=_just("tiny"))


def _wgmma(setup: str) -> Target:
    return Target(setup, "kernels with wgmma serialised", _serialised, sum, 0, "", only=_uses_wgmma)


def _uses_wgmma(_: Table, workload: str) -> bool:
    return workload in ("triton_matmul", "triton_attention")


def _footprints(setup: str) -> list[Target]:
    return [
        Target(setup, "registers added, mean", _growth("registers"), statistics.mean, 4, ""),
        Target(setup, "spills added, worst", _growth("spill_bytes"), max, 0, "bytes"),
        Target(setup, "change in occupancy, worst", _growth("occupancy"), min, 0, "", True),
    ]


def _memory(setup: str, gpu_mib: float, pinned_mib: float) -> list[Target]:
    """Each workload's GPU memory is what it added, and its pinned memory all there was by then."""
    return [
        Target(
            setup, "GPU memory", _excess("gpu_bytes", 1 / MIB), sum, gpu_mib, "MiB", only=_every
        ),
        Target(
            setup,
            "pinned memory",
            _excess("shared_bytes", 1 / MIB),
            max,
            pinned_mib,
            "MiB",
            only=_every,
        ),
    ]


@dataclass(frozen=True)
class Row:
    name: str
    targets: list[Target]
    beside: tuple[str, ...] = ()  # Other setups that it runs.

    def setups(self) -> set[str]:
        return {target.setup for target in self.targets} | set(self.beside)


def _each(setups: Iterable[str], make: Callable[[str], list[Target]]) -> list[Target]:
    return [target for setup in setups for target in make(setup)]


LIGHT = ("mem-bytes", "inst-mix")
TIMERS = ("warp-timeline", "regions")
ANALYSES = ("coalescing", "divergence", "bank-conflicts")


def gpu_rows(saxpy: Workload) -> list[Row]:
    def records(table: Table, setup: str, workload: str) -> float | None:
        whole = table.value(setup, workload, "whole")
        return saxpy.global_accesses / whole.median if whole else None

    addresses = _per("events", "whole", 8e-3)
    written = _per("trace_bytes", "whole", 1e-3)

    def analysis(setup: str) -> list[Target]:
        below = Target(
            setup, "whole time below Nsight Compute's, least", _below_ncu, min, 10, "x", True
        )
        bound = 1.08 if setup == "divergence" else 1.2
        return [_mean(setup, bound), _mean(f"{setup}/64", 1.15), below]

    timing = [
        _mean("warp-timeline", 1.05),
        Target(
            "warp-timeline",
            "kernel time of matmul",
            _ratio("kernel"),
            max,
            1.02,
            "x",
            only=_just("matmul"),
        ),
        Target("warp-timeline", "a warp's life, moved from 1 in 64", _lifetime_moved, max, 5, "%"),
        _mean("warp-timeline+trace", 1.05),
        _mean("regions", 1.04),
        Target("regions", "a share, moved from 1 in 64", _share_moved, max, 5, "points"),
        *map(_wgmma, TIMERS),
    ]
    host = "whole time of kernels of 100 us or more, worst"
    return [
        Row("idle", _each(("unmatched", "off"), lambda s: [_worst(s, 1.005), _launch(s, 1)])),
        Row("offline", [_worst("rewritten", 1.02)]),
        Row(
            "light",
            [
                _mean("mem-bytes", 1.015),
                _worst("mem-bytes", 1.08),
                _mean("inst-mix", 1.04),
                _worst("inst-mix", 1.25),
            ],
            ("ncu-instructions",),
        ),
        Row("trigger", [_mean("trigger", 1.015), _worst("trigger", 1.08)], ("memcheck",)),
        Row("timing", timing, ("proton-scopes", "warp-timeline/64", "regions/64")),
        Row("analysis", _each(ANALYSES, analysis), ("ncu-source",)),
        Row("burst", [_mean("burst", 2)]),
        Row(
            "sustained",
            [
                Target("regular", "warp records a second", records, min, 800, "million", True),
                Target("scattered", "addresses traced", addresses, min, 5, "GB/s", True),
                Target("scattered", "the packed trace written", written, min, 5, "GB/s", True),
            ],
        ),
        Row("launch", [_launch("mem-bytes", 3)]),
        Row(
            "first-launch",
            [
                Target("cold", "added beyond assembly, worst", _beyond_assembly, max, 30, "ms"),
                Target("cached", "added, worst", _excess("first", 1e-3), max, 10, "ms"),
            ],
            ("mem-bytes",),  # It fills the cache.
        ),
        Row("registers", _each(LIGHT, _footprints)),
        # An H100's rings take 132 and 66 MiB, so the second bounds show that there are none.
        Row("memory", _memory("trigger", 256, 128) + _memory("mem-bytes", 64, 32)),
        Row(
            "host-trace",
            [Target("host-trace", host, _ratio("whole"), max, 1.03, "x", only=_lasts_100_us)],
            ("proton-cupti",),
        ),
        Row("simple", [], ("unmatched", "sum", "sum-by-line", "trigger", "json-events")),
    ]


def rows_without_gpu() -> list[Row]:
    def rewriting(setup: str) -> list[Target]:
        return [Target(setup, "share of ptxas's time, worst", _ratio("cpu"), max, 0.1, "x")]

    return [
        Row("registers", _each(LIGHT, _footprints), ("trigger",)),
        Row("timing", _each(TIMERS, lambda s: [_wgmma(s)])),
        Row("first-launch", [Target("twin", "making it, worst", _own("cpu", 1e-3), max, 30, "ms")]),
        Row(
            "parsing",
            [
                Target("parse", "speed, least", _own("mb_per_second"), min, 100, "MB/s", True),
                Target(
                    "parse",
                    "memory over the file's size, worst",
                    _own("memory_over_text"),
                    max,
                    10,
                    "x",
                ),
            ],
        ),
        Row("rewriting", _each(("rewrite mem-bytes", "rewrite coalescing"), rewriting)),
    ]
