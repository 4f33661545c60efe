"""The workloads, with what one launch of each does, worked out from its source."""

from dataclasses import dataclass, replace

WARP = 32
SECTOR = 32
BLOCK = 256
TRITON_TILE = 128
TRITON_DEPTH = 64
TRITON_WARPS = 8
TRITON_ACCESS = 16  # The bytes that a lane moves at once.


@dataclass(frozen=True)
class Workload:
    """Counts are for one launch. None is what only the compiler decides."""

    name: str
    size: int
    threads: int  # In a block.
    warps: int
    global_bytes: int
    global_lanes: int  # Accesses, counted for each lane.
    sectors: int
    global_accesses: int  # These two are counted for each warp.
    shared_accesses: int | None
    conflicts: int | None = 0
    splits: int | None = None  # Of warps at branches; None if it has no conditional branch.
    merged_accesses: int = 0  # The shared ones that ptxas merges into a neighbour.
    nan_events: int | None = 2  # The global accesses that move one NaN of its first input.
    tensor_instructions: int = 0
    trips: int = 0  # Of the main loop, where regions are timed.

    @property
    def is_triton(self) -> bool:
        return self.name.startswith("triton_")


def _coalesced(name: str, size: int, warps: int, each: int, shared: int = 0) -> Workload:
    """Each warp makes `each` global accesses of 32 neighbouring floats, and `shared` others."""
    lanes = WARP * warps * each
    sectors = 4 * lanes // SECTOR
    return Workload(
        name, size, BLOCK, warps, 4 * lanes, lanes, sectors, warps * each, warps * shared
    )


def saxpy(n: int, name: str = "saxpy") -> Workload:
    return _coalesced(name, n, n // WARP, 3)


def matmul(n: int) -> Workload:
    trips = n // 32
    base = _coalesced("matmul", n, n * n // WARP, 2 * trips + 1, (2 + 2 * 32) * trips)
    # Each block of the first row loads the NaN, and it spoils that row of the product.
    base = replace(base, threads=1024, splits=0, trips=trips, nan_events=n // 32 + n)
    # A row's 32 words are neighbours, which ptxas loads four at a time.
    return replace(base, merged_accesses=base.warps * trips * (32 - 32 // 4))


def transpose(n: int) -> Workload:
    base = _coalesced("transpose", n, n * n // WARP // 4, 8, 8)
    return replace(base, conflicts=base.warps * 4 * 31)


def reduction(n: int) -> Workload:
    blocks = n // (2 * BLOCK)
    warps = blocks * BLOCK // WARP
    adding_warps = 4 + 2 + 1 + 5  # For halves of 128, 64, 32, and the five within a warp.
    return Workload(
        "reduction",
        n,
        BLOCK,
        warps,
        global_bytes=4 * (n + blocks),
        global_lanes=n + blocks,
        sectors=4 * n // SECTOR + blocks,
        global_accesses=2 * warps + blocks,
        shared_accesses=warps + blocks * (3 * adding_warps + 1),
        splits=blocks * (5 + 1),
    )


def spmv(n: int) -> Workload:
    """Every warp has the same 240 entries, which fill whole sectors."""
    lengths = [4 + lane % 8 for lane in range(WARP)]
    rows = [(sum(lengths[:lane]), lengths[lane]) for lane in range(WARP)]
    entry_sectors = sum(
        len({4 * (start + j) // SECTOR for start, length in rows if j < length})
        for j in range(max(lengths))
    )
    warps = n // WARP
    lanes = 3 * (n + warps * sum(lengths))
    return Workload(
        "spmv",
        n,
        BLOCK,
        warps,
        global_bytes=4 * lanes,
        global_lanes=lanes,
        # The two starts, values and columns, x, and y.
        sectors=warps * (4 + 5 + 2 * entry_sectors + sum(lengths) + 4),
        global_accesses=warps * (3 + 3 * max(lengths)),
        shared_accesses=0,
        splits=warps * (len(set(lengths)) - 1),
    )


def stencil(n: int) -> Workload:
    base = _coalesced("stencil", n, n * n // WARP, 6)
    return replace(base, sectors=base.sectors + 2 * base.warps)  # Left and right are misaligned.


def _triton(name: str, size: int, blocks: int, bytes_each: int) -> Workload:
    total = blocks * bytes_each
    return Workload(
        name,
        size,
        BLOCK,
        blocks * TRITON_WARPS,
        global_bytes=total,
        global_lanes=total // TRITON_ACCESS,
        sectors=total // SECTOR,
        global_accesses=total // TRITON_ACCESS // WARP,
        shared_accesses=None,
        conflicts=None,
        nan_events=None,
    )


def triton_matmul(n: int) -> Workload:
    halves = 2 * TRITON_TILE * n + TRITON_TILE**2
    base = _triton("triton_matmul", n, (n // TRITON_TILE) ** 2, 2 * halves)
    # A wgmma covers 16 of the depth.
    return replace(
        base, splits=0, trips=n // TRITON_DEPTH, tensor_instructions=base.warps * n // 16
    )


def triton_attention(n: int) -> Workload:
    halves = 64 * (2 * TRITON_TILE + 2 * n)
    base = _triton("triton_attention", n, n // 64 * (n // TRITON_TILE), 2 * halves)
    trips = n // TRITON_DEPTH
    each = 64 // 16 + TRITON_DEPTH // 16
    return replace(base, splits=0, trips=trips, tensor_instructions=base.warps * trips * each)


def triton_softmax(n: int) -> Workload:
    return _triton("triton_softmax", n, n, 2 * 4 * 4096)


def all_workloads(small: bool = False) -> list[Workload]:
    """`small` gives sizes for checking the benchmark itself."""
    return [
        saxpy(512 if small else 1 << 24),
        matmul(32 if small else 1024),
        transpose(64 if small else 4096),
        reduction(1024 if small else 1 << 24),
        spmv(256 if small else 1 << 20),
        stencil(32 if small else 4096),
        triton_matmul(256 if small else 4096),
        triton_attention(256 if small else 2048),
        triton_softmax(2 if small else 4096),
        saxpy(BLOCK, "tiny"),
    ]
