"""The ways in which the workloads are run: plain, under probes, and under other tools."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from bench.answers import EVENTS, Expectation, Results
from bench.workloads import Workload

Words = tuple[str, ...]


@dataclass(frozen=True)
class Effort:
    """Each batch is launched twice: between CUDA events, and by the wall clock."""

    batches: int
    launches: int
    tiny_launches: int  # For the one-block workload.
    pause_ms: int = 0


FULL = Effort(5, 20, 1000)
SINGLE = Effort(1, 1, 1, pause_ms=50)
FEW = Effort(2, 2, 20)


def _is_large(workload: Workload) -> bool:
    return workload.name != "tiny"


def _named(*names: str) -> Callable[[Workload], bool]:
    return lambda workload: workload.name in names


@dataclass(frozen=True)
class Setup:
    name: str
    baseline: str = "plain"  # The setup that its ratios are to.
    effort: Effort = FULL
    applies: Callable[[Workload], bool] = lambda _: True
    code: Literal["native", "ptx", "rewritten"] = "native"
    tool: Words = ()  # Another program that runs the workloads.
    proton: str = ""  # The backend, if Python launches them under Proton.
    # Under ptxprobe:
    options: Callable[[list[Workload]], Words] | None = None
    expects: Callable[[Workload], list[Expectation]] | None = None  # None: nothing is probed.
    events: Callable[[Workload], int] | None = None  # For each launch. They go to a trace.
    quiet_builtin: str = ""  # One that makes no events, as under text output.
    rate: int = 1
    is_off: bool = False
    is_cold: bool = False  # No twin comes from the cache.
    plants_nan: bool = False
    keeps_results: bool = True
    # What its probes timed, as shares or means, which a heavier setup should leave as they are.
    timed: Callable[[Workload, Results], list[float]] | None = None


def _probed(
    name: str, expects: Callable[[Workload], list[Expectation]] | None, *options: str
) -> Setup:
    return Setup(name, options=lambda _: options, expects=expects)


def _global_probe(rest: str, at: str = "memory") -> Words:
    return "-e", f'{{name: p, at: {at}, when: \'space == "global"{rest}}}'


def _bytes(probe: str) -> Callable[[Workload], list[Expectation]]:
    return lambda w: [Expectation(probe, "bytes", w.global_bytes)]


def _instructions(w: Workload) -> list[Expectation]:
    tensor = Expectation("inst_mix", "tensor", w.tensor_instructions)
    memory = Expectation("inst_mix", "memory", w.global_accesses + (w.shared_accesses or 0))
    return [tensor, replace(memory, kind="at least") if w.shared_accesses is None else memory]


def _nans(w: Workload) -> list[Expectation]:
    if w.nan_events is None:
        return [Expectation("p", EVENTS, 1, "at least", per_launch=False)]
    return [Expectation("p", EVENTS, w.nan_events, per_launch=False)]


def _sectors(w: Workload) -> list[Expectation]:
    return [Expectation("coalescing", "used", w.sectors)]


def _splits(w: Workload) -> list[Expectation]:
    return [
        Expectation("divergence", "split", w.splits or 0),
        Expectation("divergence", "branches", w.warps, "at least"),
    ]


def _conflicts(w: Workload) -> list[Expectation]:
    if w.conflicts is None or w.shared_accesses is None:
        return [Expectation("bank_conflicts", "accesses", w.warps, "at least")]
    return [
        Expectation("bank_conflicts", "conflicts", w.conflicts),
        Expectation("bank_conflicts", "accesses", w.shared_accesses - w.merged_accesses),
    ]


# From and to which instructions: loading the tiles, multiplying them, and storing the result.
_REGIONS = {
    "load": (("ld.global*", "bar*"), ("cp.async.c?.*", "cp.async.commit_group")),
    "multiply": (("ld.shared*", "bar*"), ("wgmma.fence*", "wgmma.wait_group*")),
    "store": (("st.global*", "ret"), ("st.global*", "ret")),
}


def _region_options(workloads: list[Workload]) -> Words:
    options: list[str] = []
    for w in workloads:
        for name, ends in _REGIONS.items():
            start, end = ends[w.is_triton]
            options += [
                "-e",
                f"{{name: {w.name}_{name}, kernel: {w.name}, at: region, level: warp, "
                f"from: 'opcode ~ \"{start}\"', to: 'opcode ~ \"{end}\"', by: kernel, "
                "aggregate: {n: count(), cycles: sum(elapsed)}}",
            ]
    return tuple(options)


def _regions(w: Workload) -> list[Expectation]:
    # Triton's pipelining adds trips of its own.
    kind: Literal["exactly", "at least"] = "at least" if w.is_triton else "exactly"
    return [
        Expectation(f"{w.name}_load", "n", w.warps * w.trips, kind),
        Expectation(f"{w.name}_multiply", "n", w.warps * w.trips, kind),
        Expectation(f"{w.name}_store", "n", w.warps),
    ]


def _region_shares(w: Workload, results: Results) -> list[float]:
    cycles = [results.totals[w.name, f"{w.name}_{name}", "cycles"] for name in _REGIONS]
    return [100 * each / sum(cycles) for each in cycles] if sum(cycles) else []


def _warp_lifetime(w: Workload, results: Results) -> list[float]:
    total, warps = (results.totals[w.name, "warp_timeline", name] for name in ("warp_ns", "warps"))
    return [total / warps] if warps else []


def _timers() -> list[Setup]:
    """Each also with one warp in 64, which disturbs the kernel far less."""
    timeline = Setup(
        "warp-timeline",
        applies=_is_large,
        options=lambda _: (),
        expects=lambda w: [Expectation("warp_timeline", "warps", w.warps)],
        quiet_builtin="warp-timeline",
        timed=_warp_lifetime,
    )
    regions = Setup(
        "regions",
        applies=lambda w: w.trips != 0,
        options=_region_options,
        expects=_regions,
        timed=_region_shares,
    )
    return [
        timeline,
        replace(timeline, name="warp-timeline/64", options=lambda _: ("--sample", "64"), rate=64),
        replace(
            timeline,
            name="warp-timeline+trace",
            options=lambda _: ("-p", "warp-timeline"),
            quiet_builtin="",
            events=lambda w: w.warps,
        ),
        regions,
        replace(
            regions,
            name="regions/64",
            options=lambda all_: (*_region_options(all_), "--sample", "64"),
            rate=64,
        ),
    ]


def _analyses() -> list[Setup]:
    """A kernel without the instructions that a built-in looks at would run unprobed."""
    whole = [
        replace(_probed("coalescing", _sectors, "-p", "coalescing"), applies=_is_large),
        replace(
            _probed("divergence", _splits, "-p", "divergence"),
            applies=lambda w: w.splits is not None,
        ),
        replace(
            _probed("bank-conflicts", _conflicts, "-p", "bank-conflicts"),
            applies=lambda w: w.shared_accesses != 0,
        ),
    ]
    return whole + [
        replace(
            _probed(f"{each.name}/64", each.expects, "-p", each.name, "--sample", "64"),
            applies=each.applies,
            rate=64,
        )
        for each in whole
    ]


def _address_traces() -> list[Setup]:
    # A copy of no bytes touches no address.
    probe = _global_probe(" && size != 0', capture: [addr]")
    trace = replace(_probed("", lambda _: [], *probe), events=lambda w: w.global_lanes)
    return [
        replace(
            trace,
            name="burst",
            options=lambda _: (*probe, "--ring-size", "1MiB"),
            effort=replace(SINGLE, pause_ms=300),
            baseline="plain-single",
            applies=_is_large,
        ),
        replace(trace, name="regular", effort=Effort(1, 64, 1), applies=_named("saxpy")),
        replace(trace, name="scattered", effort=Effort(1, 4, 1), applies=_named("spmv")),
    ]


def _first_table() -> list[Setup]:
    """The simplest probes, at every global load and store."""
    accesses = "[load, store]"
    total = "aggregate: {bytes: sum(size)}"
    setups = [
        _probed("sum", _bytes("p"), *_global_probe(f"', by: kernel, {total}", accesses)),
        _probed(
            "sum-by-line", _bytes("p"), *_global_probe(f"', by: [kernel, line], {total}", accesses)
        ),
        replace(
            _probed(
                "json-events",
                lambda _: [],
                "--strict",
                *_global_probe("', level: warp, capture: [addr]", accesses),
            ),
            effort=Effort(1, 2, 1000),
            keeps_results=False,
        ),
    ]
    return [replace(each, applies=_named("saxpy", "matmul", "tiny")) for each in setups]


def _ncu(section: str) -> Words:
    # With no clock control it changes none of the GPU's settings.
    controls = ("--clock-control", "none", "--cache-control", "none")
    return "ncu", *controls, "--section", section, "-f", "-o", "profile"


def all_setups() -> list[Setup]:
    """In the order in which a round runs them. The slowest come last, in case time runs out."""
    mem_bytes = _probed("mem-bytes", _bytes("mem_bytes"), "-p", "mem-bytes")
    # A copy has no value. Attention's four loads only move bits, whose type is not known.
    rare = ' && !(kernel == "triton_attention" && mnemonic == "ld")'
    rare += " && (has(value) ? isnan(value) : addr == 0)', capture: [addr, value]"
    return [
        Setup("plain"),
        _probed("unmatched", None, "-e", "{kernel: no_such_kernel, at: load, capture: [addr]}"),
        replace(mem_bytes, name="off", expects=None, is_off=True),
        _probed("host-trace", None, "--host-trace"),
        mem_bytes,
        _probed("inst-mix", _instructions, "-p", "inst-mix"),
        replace(_probed("trigger", _nans, *_global_probe(rare)), plants_nan=True),
        *_timers(),
        *_analyses(),
        Setup("plain-ptx", baseline="plain-ptx", code="ptx", applies=_is_large),
        Setup("rewritten", baseline="plain-ptx", code="rewritten", applies=_is_large),
        Setup("plain-single", baseline="plain-single", effort=SINGLE),
        replace(mem_bytes, name="cold", baseline="plain-single", effort=SINGLE, is_cold=True),
        replace(mem_bytes, name="cached", baseline="plain-single", effort=SINGLE),
        *_first_table(),
        *_address_traces(),
        Setup("ncu-source", effort=FEW, applies=_is_large, tool=_ncu("SourceCounters")),
        Setup("ncu-instructions", effort=FEW, applies=_is_large, tool=_ncu("InstructionStats")),
        Setup("memcheck", effort=FEW, tool=("compute-sanitizer", "--error-exitcode", "1")),
        Setup(
            "proton-scopes",
            "",
            FEW,
            lambda w: w.is_triton and w.trips != 0,
            proton="instrumentation",
        ),
        Setup("proton-cupti", "", FULL, lambda w: w.is_triton, proton="cupti"),
    ]
