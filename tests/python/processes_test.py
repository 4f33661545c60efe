"""The order of imports, other processes, and the interpreter's end."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import ptxprobe
from ptxprobe._install import command

FIND_NAN = """
    with ptxprobe.probe("nan", quiet=True) as run:
        gpu.root(-1)
    print(len(run.findings), run.summary["launches"]["probed"])
"""


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_each_python(script, judge, version):
    assert (
        script("    import ptxprobe, gpu" + FIND_NAN, [judge("python" + version)]).stdout == "1 1\n"
    )


def test_the_driver_may_be_loaded_and_initialised_first(script):
    start = '    import gpu\n    gpu.call("cuInit", 0)\n    import ptxprobe'
    assert script(start + FIND_NAN).stdout == "1 1\n"


def test_a_library_that_was_bound_to_the_driver_first_is_hooked(script):
    Path("early.c").write_text(
        "int cuLaunchKernel();\n"
        "int launch(void* f, void** p) {\n"
        "  return cuLaunchKernel(f, 1, 1, 1, 32, 1, 1, 0, 0L, p, 0L);\n}"
    )
    build = [
        "gcc",
        "-std=gnu11",
        "-shared",
        "-fPIC",
        "-Wl,-z,now,-z,relro",
        "early.c",
        "-o",
        "early.so",
    ]
    subprocess.run(build, check=True)
    start = """
    import ctypes
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    early = ctypes.CDLL("./early.so")
    import ptxprobe, gpu
    gpu.driver.cuLaunchKernel = lambda kernel, *rest: early.launch(kernel, rest[8])"""
    assert script(start + FIND_NAN).stdout == "1 1\n"


def test_an_import_after_the_gpu_was_used_says_what_to_move(script):
    done = script("    import gpu\n    gpu.root(1)\n    import ptxprobe" + FIND_NAN, status=1)
    assert "move `import ptxprobe` above" in done.stderr


def test_traces_open_without_a_driver(script):
    if any(Path("/usr/lib").glob("*/libcuda.so.1")):
        pytest.skip("this machine has a driver")
    script("import ptxprobe, gpu\nwith ptxprobe.probe('nan') as run: gpu.root(-1)\nrun.save('t')")
    text = """
    import ptxprobe
    print(len(ptxprobe.load("t").findings))
    with ptxprobe.probe("nan"): pass
    """
    done = script(text, status=1, env=os.environ | {"LD_LIBRARY_PATH": ""})
    assert done.stdout == "1\n"
    assert "no NVIDIA driver" in done.stderr


def test_under_the_command_each_launch_goes_to_one_of_the_two(script):
    text = (
        "    import ptxprobe, gpu\n    gpu.root(1)" + FIND_NAN + "    gpu.root(1)\n    gpu.root(1)"
    )
    spec = "name: n, at: store, aggregate: {n: count()}"
    done = script(text, [command(), "-e", spec, "--trace", "outer.trace", sys.executable])
    assert done.stdout == "1 1\n"
    outer = ptxprobe.load("outer.trace")
    assert outer.table("n")["n"].to_pylist() == [96]
    (gap,) = outer.summary["gaps"]
    assert "blocks" in gap


def test_data_loader_workers_that_outlive_the_block(script, judge):
    text = """
    import torch, ptxprobe, gpu
    if __name__ == "__main__":
        for method in ("fork", "spawn"):
            loader = torch.utils.data.DataLoader(
                [1, 4, -1], num_workers=2, persistent_workers=True, multiprocessing_context=method)
            with ptxprobe.probe("nan", quiet=True) as run:
                for x in loader:
                    gpu.root(x.item())
            print(len(run.findings), run.summary["launches"]["probed"], len(list(loader)))
    """
    assert script(text, [judge("torch")]).stdout == "1 3 3\n" * 2


def test_torchs_operators_and_layers_are_followed_in_each_block(script, judge):
    text = """
    import torch, ptxprobe, gpu
    library = torch.library.Library("small", "DEF")
    library.define("root(Tensor x) -> Tensor")
    def root(x):
        gpu.root(-1)
        return x.clone()
    library.impl("root", root, "CPU")
    class Layer(torch.nn.Module):
        def forward(self, x):
            return torch.ops.small.root(x)
    model = torch.nn.Sequential(torch.nn.ReLU(), Layer())
    for _ in range(2):
        model(torch.ones(1))
        with ptxprobe.probe("nan", quiet=True) as run:
            model(torch.ones(1))
        print(run.findings[0].where.module, run.summary["warnings"])
    """
    assert script(text, [judge("torch")]).stdout == "1 []\n" * 2


def test_each_rank_of_torchrun_has_its_own_results(script, judge):
    text = """
    import os, ptxprobe, gpu
    rank = int(os.environ["RANK"])
    with ptxprobe.probe("nan", quiet=True) as run:
        gpu.root(-rank)
    run.save(f"{rank}.trace")
    """
    ranks = ["--nproc-per-node", "2", "--standalone", "--local-addr", "127.0.0.1"]
    script(text, [judge("torch"), "-m", "torch.distributed.run", *ranks])
    assert [len(ptxprobe.load(f"{rank}.trace").findings) for rank in (0, 1)] == [0, 1]


def living_in(folder):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink() == folder:
                found.append(int(process.name))
        except OSError:
            continue
    return found


def test_a_killed_interpreter_leaves_no_process_and_no_file(tmp_path):
    text = """
import os, time, ptxprobe, gpu
with ptxprobe.probe("nan"):
    gpu.root(1)
    if (worker := os.fork()) != 0:
        print(worker, flush=True)
    time.sleep(120)
"""
    (folder := tmp_path / "empty").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", text],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder)},
        stdout=subprocess.PIPE,
    ) as python:
        worker = int(python.stdout.readline())
        assert len(living_in(folder)) > 2
        python.kill()
    deadline = time.monotonic() + 60
    while living_in(folder) != [worker] and time.monotonic() < deadline:
        time.sleep(0.05)
    left = living_in(folder)
    os.kill(worker, signal.SIGKILL)
    assert (left, list(folder.iterdir())) == ([worker], [])


def test_a_killed_session_is_an_error_and_the_program_goes_on(script):
    text = """
    import os, pathlib, ptxprobe, gpu
    try:
        with ptxprobe.probe("nan"):
            for each in pathlib.Path("/proc").glob("[0-9]*/stat"):
                if f"(ptxprobe) S {os.getpid()} " in each.read_text():
                    os.kill(int(each.parent.name), 9)
            print(gpu.root(4).first())
    except ptxprobe.Error as error:
        print(error)
    """
    expected = "2.0\nptxprobe ended early, with status -9\n1 1\n"
    assert script(text + FIND_NAN).stdout == expected
