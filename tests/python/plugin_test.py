"""`pytest --ptxprobe`."""

import importlib.metadata
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = """\
import gpu, pytest
def test_clean(): assert gpu.root(4).first() == 2
def test_nan(): gpu.root(-1)
def test_wrong(): assert gpu.root(-1).first() == 2
@pytest.mark.no_ptxprobe
def test_nan_on_purpose(): gpu.root(-1)
def test_without_kernels(): pass
"""


def run_pytest(*words):
    Path("my_test.py").write_text(TESTS)
    Path("conftest.py").write_text("import gpu\ngpu.root(1)\n")
    is_installed = importlib.metadata.entry_points(group="pytest11", name="ptxprobe")
    plugin = [] if is_installed else ["-p", "ptxprobe_pytest"]
    return subprocess.run(
        [sys.executable, "-m", "pytest", *plugin, *words],
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("workers", ["0", "2"])
def test_only_tests_with_a_finding_fail(workers):
    done = run_pytest("--ptxprobe", "nan", "-n", workers)
    assert "2 failed, 3 passed" in done.stdout, done.stdout + done.stderr
    assert "FAILED my_test.py::test_nan " in done.stdout
    assert "1. my_test.py:3" in done.stdout
    assert "assert nan == 2" in done.stdout and "1. my_test.py:4" in done.stdout
    assert "ptxprobe: launches probed 3, unprobed 0" in done.stdout


def test_without_the_option_nothing_changes():
    done = run_pytest()
    assert "1 failed, 4 passed" in done.stdout
    assert "ptxprobe:" not in done.stdout


def test_an_event_fails_a_test_too():
    done = run_pytest("--ptxprobe", "at: store, when: isnan(value), capture: [addr]")
    assert "2 failed, 3 passed" in done.stdout


def test_a_bad_spec_runs_no_test():
    done = run_pytest("--ptxprobe", "nam")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "no built-in spec 'nam'" in done.stderr
