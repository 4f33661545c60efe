"""Tables, traces and exports."""

import json
import math
import subprocess
from pathlib import Path

import gpu
import pyarrow
import pytest

import ptxprobe
from ptxprobe._install import command


@pytest.fixture
def run():
    events = {
        "name": "seen",
        "at": "store",
        "capture": ["addr", "value", "lane", {"big": "~u64(lane)"}],
    }
    table = {
        "name": "sizes",
        "at": "store",
        "by": ["kernel"],
        "aggregate": {"h": "hist(size)", "sample": "count()"},
    }
    with ptxprobe.probe("coalescing", events, table) as run:
        run.out = gpu.root(-1, stride=8)
    return run


def test_a_built_ins_table_goes_to_pandas(run):
    frame = run.table("coalescing").to_pandas()
    # The load takes 4 sectors. The store takes one for each lane.
    assert (frame["used"].sum(), frame["needed"].sum()) == (4 + 32, 4 + 4)


def test_events_keep_exact_values(run):
    events = run.table("seen").sort_by("lane")
    assert events["addr"].to_pylist() == [run.out.address.value + 32 * i for i in range(32)]
    assert all(map(math.isnan, events["value"].to_pylist()))
    assert events["big"].type == pyarrow.uint64()
    assert events["big"].to_pylist() == [2**64 - 1 - i for i in range(32)]
    assert "lane_2" not in events.column_names


def test_a_histogram_is_a_list_of_buckets(run):
    (row,) = run.table("sizes").to_pylist()
    assert row["h"] == [{"min": 4, "max": 7, "count": 32}]
    assert row["sample"] == 32


def test_an_unknown_table_names_the_others(run):
    with pytest.raises(ptxprobe.Error, match="coalescing, seen, sizes"):
        run.table("coalesce")


def test_snapshots_are_not_counted_twice():
    spec = {"name": "n", "at": "store", "aggregate": {"n": "count()"}}
    with ptxprobe.probe(spec, interval=0.01) as run:
        for _ in range(20):
            gpu.root(1).first()
    assert run.table("n")["n"].to_pylist() == [640]


def test_a_saved_trace_opens_here_and_with_the_command(run):
    run.save("run.trace")
    loaded = ptxprobe.load("run.trace")
    Path("run.trace").rename("moved.trace")
    assert (loaded.findings, loaded.summary) == (run.findings, run.summary)
    assert len(loaded.table("seen")) == 32
    assert subprocess.check_output([command(), "report", "moved.trace"], text=True) == str(run)


def test_what_is_no_trace_is_refused_by_name():
    Path("notes.txt").write_text("no trace\n")
    with pytest.raises(ptxprobe.Error, match="notes.txt"):
        ptxprobe.load("notes.txt")
    with pytest.raises(FileNotFoundError):
        ptxprobe.load("absent.trace")


def test_exports(run):
    run.export("run.json", "json")
    assert json.loads(Path("run.json").read_text().splitlines()[-1])["type"] == "summary"
    with pytest.raises(ptxprobe.Error, match="perfetto"):
        run.export("run.json", "yaml")
