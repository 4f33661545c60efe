"""`pytest --ptxprobe SPEC` fails each test that has a finding.

pytest loads this in every run, so it imports ptxprobe only if the option is given.
"""

from __future__ import annotations

import collections
from collections.abc import Generator
from typing import Any

import pytest

COVERAGE = "ptxprobe_coverage"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ptxprobe").addoption(
        "--ptxprobe",
        action="append",
        default=[],
        metavar="SPEC",
        help="probe each test's kernels with a built-in, a spec file or YAML text, and fail the "
        "tests that have a finding or an event; may be repeated",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if getattr(early_config.known_args_namespace, "ptxprobe", None):
        import ptxprobe  # noqa: F401  A conftest may use the GPU.


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_ptxprobe: --ptxprobe leaves this test alone")
    if config.getoption("ptxprobe"):
        config.pluginmanager.register(Probing(config.getoption("ptxprobe")))


class Probing:
    def __init__(self, specs: list[str]) -> None:
        import ptxprobe

        self._block = ptxprobe.probe(*specs, quiet=True)
        self._coverage: collections.Counter[str] = collections.Counter()
        try:
            with self._block:
                pass
        except ptxprobe.Error as error:
            raise pytest.UsageError(f"--ptxprobe: {error}") from None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        if item.get_closest_marker("no_ptxprobe"):
            yield
            return
        with self._block as run:
            outcome = yield
        summary = run.summary
        coverage = collections.Counter({"probed": summary["launches"]["probed"]})
        for skipped in summary["skipped"]:
            coverage[skipped["reason"]] += skipped["launches"]
        coverage["gaps"] = not summary["complete"]
        item.stash[COVERED] = dict(coverage)
        has_found = run.findings or summary["events"]["delivered"] or summary["events"]["lost"]
        if has_found and outcome.excinfo is None:
            outcome.force_exception(pytest.fail.Exception(str(run).strip(), pytrace=False))
        elif has_found or not summary["complete"]:
            item.add_report_section("call", "ptxprobe", str(run))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.when == "call":  # Unlike this object's state, it gets out of an xdist worker.
            setattr(report, COVERAGE, item.stash.get(COVERED, {}))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._coverage.update(getattr(report, COVERAGE, {}))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        skipped = self._coverage.copy()
        probed, gaps = skipped.pop("probed", 0), skipped.pop("gaps", 0)
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())
        text = f"ptxprobe: launches probed {probed:,}, unprobed {skipped.total():,}"
        text += f" ({reasons})" if reasons else ""
        text += f"; tests whose results may be missing {gaps:,} (-rA says why)" if gaps else ""
        terminalreporter.write_line(text)


COVERED = pytest.StashKey[dict[str, int]]()
