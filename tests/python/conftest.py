"""Gives the tests, and the programs that they start, the framework in site-packages/."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

FRAMEWORK = str(Path(__file__).with_name("site-packages"))
sys.path.insert(0, FRAMEWORK)
os.environ["PYTHONPATH"] = os.pathsep.join([FRAMEWORK, os.environ.get("PYTHONPATH", "")])
os.environ["PTXPROBE_STANDIN_PADDING"] = "512"  # As on a GPU, a small overrun is no fault.
os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

import ptxprobe  # noqa: E402, F401  Before any test uses the GPU.


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PTXPROBE_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def script():
    """Runs text as program.py, after the words of `start`. It must end with `status`."""

    def run(text, start=(sys.executable,), status=0, **options):
        Path("program.py").write_text(textwrap.dedent(text).lstrip())
        done = subprocess.run(
            [*start, "program.py"], capture_output=True, text=True, timeout=300, **options
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def judge():
    """The interpreter of one of the environments of scripts/judges.sh."""

    def find(name):
        python = Path(os.environ.get("PTXPROBE_JUDGES", ""), name, "bin/python3")
        return str(python) if python.exists() else pytest.skip("run scripts/judges.sh")

    return find
