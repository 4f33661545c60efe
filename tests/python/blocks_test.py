"""What a `with` block probes, and what it leaves alone."""

import inspect
import os
import signal
import threading
import time
from pathlib import Path

import gpu
import pytest

import ptxprobe

STORES = {"name": "stores", "at": "store", "aggregate": {"n": "count()"}}


def this_line():
    return inspect.currentframe().f_back.f_lineno


def stores(run):
    return sum(run.table("stores")["n"].to_pylist())


def test_a_nan_is_traced_to_its_line_and_shown(capsys):
    with ptxprobe.probe("nan") as run:
        assert gpu.root(4).first() == 2
        line = gpu.root(-1) and this_line()
    (finding,) = run.findings
    assert (finding.probe, finding.where.kernel) == ("nan", "root")
    assert (finding.where.file, finding.where.line) == (__file__, line)
    assert [each.user for each in finding.where.stack[:3]] == [False, False, True]
    assert run.summary["launches"] == {"probed": 2, "skipped": 0}
    assert f"1. blocks_test.py:{line}" in capsys.readouterr().err


def test_only_the_blocks_launches_count_and_each_block_has_its_own_spec():
    gpu.root(-1)
    with ptxprobe.probe(STORES) as first:
        gpu.root(-1)
    gpu.root(-1)
    with ptxprobe.probe("nan") as second:
        gpu.root(1)
    with ptxprobe.probe(STORES, launch_skip=1) as third:
        for _ in range(3):
            gpu.root(1)
    assert (stores(first), second.findings, stores(third)) == (32, [], 64)
    assert second.summary["launches"] == {"probed": 1, "skipped": 0}
    assert all(each.summary["complete"] for each in (first, second, third))


def test_a_second_block_with_the_same_spec_compiles_nothing(capsys):
    for is_cached in (False, True):
        with ptxprobe.probe("coalescing", verbose=True, quiet=True):
            gpu.root(1)
        assert ("from the cache" in capsys.readouterr().err) == is_cached


def test_every_kind_of_spec_means_the_same():
    text = """
        probes:
          - {name: stores, at: store, aggregate: {n: count()}}
    """
    Path("my spec.yaml").write_text(text)
    inline = "name: stores, at: store, aggregate: {n: count()}"
    for spec in (
        "my spec.yaml",
        Path("my spec.yaml"),
        text,
        inline,
        STORES,
        [STORES],
        {"probes": [STORES]},
    ):
        with ptxprobe.probe(spec) as run:
            gpu.root(1)
        assert stores(run) == 32, spec


def test_params_and_repeated_options():
    spec = {"params": {"below": 0}, "probes": [STORES | {"when": "lane < below"}]}
    with ptxprobe.probe(spec, params={"below": 5}, kernel=["other", "ro*"]) as run:
        gpu.root(1)
    assert stores(run) == 5


def test_a_bad_spec_is_an_error_with_its_place_and_the_next_block_works():
    Path("bad.yaml").write_text("probes:\n  - at: store\n    capture: [adr]\n")
    with pytest.raises(ptxprobe.SpecError, match="addr") as caught, ptxprobe.probe("bad.yaml"):
        pytest.fail("the block ran")
    assert (caught.value.file, caught.value.line, caught.value.column) == ("bad.yaml", 3, 15)
    for arguments, options, text in [
        (["nam"], {}, "no built-in spec 'nam'"),
        (["absent.yaml"], {}, "absent.yaml"),
        (["nan"], {"launch_cont": 1}, "launch-cont"),
        (["nan"], {"trace": "x"}, r"run\.save"),
        ([], {}, "nothing to probe"),
    ]:
        with pytest.raises(ptxprobe.Error, match=text), ptxprobe.probe(*arguments, **options):
            pytest.fail("the block ran")
    with ptxprobe.probe(STORES) as run:
        gpu.root(1)
    assert stores(run) == 32


def test_an_exception_and_ctrl_c_pass_through_and_leave_the_results():
    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)
        time.sleep(60)

    for kind, end in [(ZeroDivisionError, lambda: 1 / 0), (KeyboardInterrupt, interrupt)]:
        with pytest.raises(kind), ptxprobe.probe(STORES) as run:
            gpu.root(1)
            end()
        assert stores(run) == 32


def test_blocks_do_not_nest_and_results_wait_for_the_end():
    with ptxprobe.probe(STORES) as run:
        with pytest.raises(ptxprobe.Error, match="another"), ptxprobe.probe("nan"):
            pytest.fail("the block ran")
        with pytest.raises(ptxprobe.Error, match="has ended"):
            _ = run.findings
        gpu.root(1)
    assert stores(run) == 32


def test_buffers_from_before_the_block_are_known():
    x, out = gpu.Array(float("nan")), gpu.Array(0, 31)
    with ptxprobe.probe("nan") as run:
        gpu.root(x)
    assert "last written before probing began" in run.findings[0].message
    with ptxprobe.probe("out-of-bounds") as run:
        gpu.root(1, out)
    (finding,) = run.findings
    assert "an allocation of 124 bytes" in finding.message


def test_a_graph_is_probed_only_inside_blocks():
    x, out = gpu.Array(9), gpu.Array(0)
    replay = gpu.graph_of_root(x, out)
    for _ in range(2):
        replay()
        with ptxprobe.probe(STORES) as run:
            replay()
            replay()
        assert stores(run) == 64
    replay()
    assert out.first() == 3


def test_phases_choose_and_name_launches():
    @ptxprobe.phase("backward")
    def backward():
        gpu.root(1)

    for chosen, expected in [("backward", "step/backward"), ("forward", "step/forward")]:
        block = ptxprobe.probe(STORES | {"by": ["phase"]}, phase=chosen)
        with ptxprobe.phase("step"), block as run:
            with ptxprobe.phase("forward"):
                gpu.root(1)
            backward()
        assert run.table("stores").select(["phase", "n"]).to_pylist() == [
            {"phase": expected, "n": 32}
        ]


def test_blocks_begin_and_end_while_other_threads_launch():
    x, out, stop, wrong = gpu.Array(16), gpu.Array(0), threading.Event(), []

    def work():
        while not stop.is_set():
            wrong.extend({gpu.root(x, out).first()} - {4})

    threads = [threading.Thread(target=work) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        for _ in range(6):
            with ptxprobe.probe(STORES, host_trace=True) as run:
                gpu.root(x, out)
            assert stores(run) == 32 * run.summary["launches"]["probed"] > 0
            assert run.summary["complete"]
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert wrong == []


def test_blocks_give_back_memory_descriptors_and_threads():
    x, out = gpu.Array(1), gpu.Array(0)

    def held_after(blocks):
        for _ in range(blocks):
            with ptxprobe.probe("nan", "mem-trace", host_trace=True, quiet=True):
                gpu.root(x, out)
        shared = Path("/proc/self/maps").read_text().count("memfd:ptxprobe")
        return gpu.free_bytes(), len(os.listdir("/proc/self/fd")), shared

    def threads():
        names = [Path(each, "comm") for each in Path("/proc/self/task").iterdir()]
        return [each for each in names if each.exists() and each.read_text() == "ptxprobe\n"]

    first = held_after(1)
    assert held_after(4) == first
    assert first[2] == 0
    deadline = time.monotonic() + 60
    while threads() and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not threads()


def test_a_profile_has_times_and_a_verdict_and_can_be_repeated():
    x, out = gpu.Array(1), gpu.Array(0, 32 * 8)
    for _ in range(2):
        with ptxprobe.profile() as run:
            for _ in range(20):
                gpu.root(x, out, stride=8).first()
        (row,) = run.table("kernel_profile").to_pylist()
        assert (row["kernel"], row["launches"]) == ("root", 20)
        assert run.verdict["gpu_ns"] > 0
        assert run.summary["gaps"] == []
