"""What scripts/package.sh has made, installed as users do. scripts/test_packages.sh runs this."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2]
BUILD = Path(os.environ["PTXPROBE_JUDGES"]).parent
SPMV = BUILD / "libexec/ptxprobe/sample-spmv-driver"
(WHEEL,) = BUILD.glob("packages/*.whl")


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def without_toolkit(*command):
    """With only the driver, and with /usr/local/cuda hidden if this user may mount over it."""
    hide = 'mount -t tmpfs none /usr/local/cuda && exec "$@"'
    hidden = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh"]
    can_hide = subprocess.run([*hidden, "true"], capture_output=True).returncode == 0
    environment = [
        "PATH=/nowhere",
        f"LD_LIBRARY_PATH={BUILD}/tests/standin",
        f"PYTHONPATH={SOURCE}/tests/python/site-packages",
        f"HOME={Path.cwd()}",
        "PYTHONDONTWRITEBYTECODE=1",
    ]
    return output(*(hidden if can_hide else []), "env", "-i", *environment, *command), can_hide


def pip_install(python, *words):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    output(python, "-m", "pip", "install", *words, env=environment)


def install(folder, *words, python=sys.executable):
    output(python, "-m", "venv", folder)
    pip_install(folder / "bin/python", *words)
    return folder


def expect_main_job(prefix, has_python=True):
    assert "1. spmv.cu:12" in without_toolkit(prefix / "bin/ptxprobe", "-p", "coalescing", SPMV)[0]
    if has_python:
        Path("job.py").write_text(
            "import ptxprobe, gpu\nwith ptxprobe.probe('nan'):\n    gpu.root(-1)\n"
        )
        assert "1. job.py:3" in without_toolkit(prefix / "bin/python", "job.py")[0]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return install(tmp_path_factory.mktemp("a user") / "venv", WHEEL, "pytest")


def test_the_wheel_is_one_small_manylinux_file():
    judged = " ".join(output(BUILD / "packagers/bin/auditwheel", "show", WHEEL).split())
    assert (
        int(re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)', judged)[1])
        <= 28
    )
    assert "-py3-none-" in WHEEL.name and "manylinux_2_28_x86_64" in WHEEL.name
    assert WHEEL.stat().st_size < 60e6


def test_it_pins_nothing_that_a_framework_has():
    with zipfile.ZipFile(WHEEL) as wheel:
        (name,) = [each for each in wheel.namelist() if each.endswith("/METADATA")]
        needed = re.findall(r"^Requires-Dist: (.*)", wheel.read(name).decode(), re.M)
    assert needed and all(re.fullmatch(r"[\w-]+", each) for each in needed)


def test_the_wheel_does_the_main_job(environment):
    expect_main_job(environment)


def test_nvidias_wheels_stand_in_for_the_toolkit(environment):
    found, is_hidden = without_toolkit(environment / "bin/ptxprobe", "doctor")
    if not is_hidden:
        pytest.skip("the toolkit cannot be hidden")
    for tool in ("ptxas", "nvdisasm"):
        assert re.search(rf"ok +{tool} +{re.escape(str(environment))}", found), found
    assert re.search(r"ok +NVRTC", found) and re.search(r"ok +CUPTI", found)
    assert re.search(r"ok +probing", found)


def test_its_pytest_plugin_is_found(environment):
    Path("my_test.py").write_text("import gpu\ndef test_root(): gpu.root(4)\n")
    printed, _ = without_toolkit(environment / "bin/pytest", "--ptxprobe", "nan")
    assert "ptxprobe: launches probed 1," in printed


@pytest.mark.parametrize("version", ["3.10", "3.14"])
def test_the_oldest_and_the_newest_python(tmp_path, judge, version):
    expect_main_job(
        install(tmp_path / "venv", "--no-deps", WHEEL, python=judge("python" + version))
    )


def test_an_install_in_a_plain_folder(tmp_path):
    pip_install(sys.executable, "--no-deps", "--target", tmp_path / "target", WHEEL)
    Path("job.py").write_text(
        "import sys\nsys.path.insert(0, 'target')\nimport ptxprobe, gpu\n"
        "with ptxprobe.probe('nan'):\n    gpu.root(-1)\n"
    )
    assert "1. job.py:5" in without_toolkit(sys.executable, "job.py")[0]


def test_the_tarball_and_the_deb_need_no_later_c_library(tmp_path):
    (tarball,), (deb,) = BUILD.glob("packages/*.tar.gz"), BUILD.glob("packages/*.deb")
    output("tar", "-xf", tarball, "--strip-components=1")
    output("dpkg-deb", "--extract", deb, "deb")
    assert "libc6 (>= 2.28)" in output("dpkg-deb", "--field", deb, "Depends")
    for prefix in (tmp_path, tmp_path / "deb/usr"):
        files = [prefix / "bin/ptxprobe", *prefix.glob("lib/ptxprobe/*.so*")]
        needs = output("objdump", "-p", *files)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs))) <= 28
        assert "GLIBCXX" not in needs
        expect_main_job(prefix, has_python=False)


def test_pip_builds_it_from_git(tmp_path):
    expect_main_job(install(tmp_path / "venv", f"git+file://{SOURCE}"))
