"""The results of a block or of a trace, as `ptxprobe report` gives them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import html
import json
import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING, Any

from ._errors import Error, error_from
from ._install import command
from ._tables import Record, arrow_table, with_floats

if TYPE_CHECKING:
    import pyarrow

Path = str | os.PathLike[str]


@dataclasses.dataclass(frozen=True)
class Frame:
    """A line of the program, or with `device` of a kernel. `user` says that it is your own."""

    file: str | None
    line: int | None
    function: str | None
    user: bool
    device: bool


@dataclasses.dataclass(frozen=True)
class Where:
    """The line to look at, and how the program got there, innermost first."""

    file: str | None = None
    line: int | None = None
    kernel: str | None = None
    op: str | None = None
    module: str | None = None
    stack: tuple[Frame, ...] = dataclasses.field(default=(), repr=False)
    alternatives: tuple[Frame, ...] = dataclasses.field(default=(), repr=False)
    guess: bool = dataclasses.field(default=False, repr=False)


@dataclasses.dataclass(frozen=True)
class Finding:
    """`probe` is the probe or the profile's rule that made it. Only a rule's have `gain_ns`."""

    probe: str
    message: str
    where: Where
    key: Record = dataclasses.field(repr=False)
    values: Record = dataclasses.field(repr=False)
    gain_ns: float | None = None

    def __str__(self) -> str:
        return self.message


def members(kind: Any, record: Record) -> Record:
    return {
        each.name: record[each.name] for each in dataclasses.fields(kind) if each.name in record
    }


def finding_from(record: Record) -> Finding:
    where = members(Where, record["where"] or {})
    for name in {"stack", "alternatives"} & where.keys():
        where[name] = tuple(Frame(**members(Frame, each)) for each in where[name])
    own = {"where": Where(**where), "values": with_floats(record["values"])}
    return Finding(**members(Finding, record) | own)


class Run:
    """What a block or a trace holds. A block's is ready once that has ended."""

    _trace: IO[bytes] | None = None

    def _take(self, trace: IO[bytes]) -> None:
        self._trace = trace
        weakref.finalize(self, trace.close)

    def _open_trace(self) -> IO[bytes]:
        """Each reader has a position of its own."""
        if self._trace is None:
            raise Error("the results are ready once the `with` block has ended")
        return open(f"/dev/fd/{self._trace.fileno()}", "rb")

    def _report(self, words: list[str], output: IO[Any]) -> None:
        with self._open_trace() as trace:
            done = subprocess.run(
                [command(), "report", "-", *words],
                stdin=trace,
                stdout=output,
                stderr=subprocess.PIPE,
            )
        if done.returncode != 0:
            raise error_from(done.stderr.decode(errors="replace"))

    @contextlib.contextmanager
    def _reading(self, *words: str) -> Iterator[IO[str]]:
        with tempfile.TemporaryFile("w+", encoding="utf-8") as output:
            self._report(list(words), output)
            output.seek(0)
            yield output

    def _streamed(self, kind: str) -> Iterator[Record]:
        """For the kinds of records that may be too many to keep."""
        with self._reading("--format", "json") as lines:
            yield from (json.loads(line) for line in lines if line.startswith(opening(kind)))

    @functools.cached_property
    def _records(self) -> list[Record]:
        streamed = (opening("event"), opening("host"))
        with self._reading("--format", "json") as lines:
            records = [json.loads(line) for line in lines if not line.startswith(streamed)]
        # Snapshots come before the totals. A trace that was cut short has only the former.
        starts = [i for i, each in enumerate(records) if each["type"] == "snapshot"]
        has_totals = any(each["type"] == "aggregate" and "partial" not in each for each in records)
        first = len(records) if has_totals else max(starts, default=0)
        return [each for i, each in enumerate(records) if i >= first or "partial" not in each]

    @functools.cached_property
    def findings(self) -> list[Finding]:
        """In rank order for each probe; a profile's by gain."""
        return [finding_from(each) for each in self._records if each["type"] == "finding"]

    @property
    def summary(self) -> Record:
        """What was probed, skipped and lost: the `summary` of the JSON results."""
        return {name: value for name, value in self._records[-1].items() if name != "type"}

    @property
    def verdict(self) -> Record | None:
        """What bounds a profiled run."""
        return next((each for each in self._records if each["type"] == "verdict"), None)

    def table(self, name: str) -> pyarrow.Table:
        """A probe's rows, or its events if it has no aggregates; or all JSON records of a type."""
        if probe := self._probe(name):
            rows = [r for r in self._records if r["type"] == "aggregate" and r["probe"] == probe]
            return arrow_table(rows) if rows else self.events(probe)
        if name in ("event", "host"):
            return arrow_table(self._streamed(name))
        if rows := [each for each in self._records if each["type"] == name]:
            return arrow_table(rows)
        probes = [each["probe"] for each in self.summary["probes"]]
        known = dict.fromkeys([*probes, *(each["type"] for each in self._records)])
        raise Error(f"there is no table '{name}'; there are: {', '.join(known)}")

    def events(self, name: str) -> pyarrow.Table:
        """A row for each firing of a probe that captures."""
        if not (probe := self._probe(name)):
            raise Error(f"there is no probe '{name}'")
        return arrow_table(each for each in self._streamed("event") if each["probe"] == probe)

    def _probe(self, name: str) -> str | None:
        """A built-in such as bank-conflicts calls its probe bank_conflicts."""
        names = [each["probe"] for each in self.summary["probes"]]
        return next((each for each in (name, name.replace("-", "_")) if each in names), None)

    def save(self, path: Path) -> None:
        """Writes the trace, for `load`, `ptxprobe report` and `ptxprobe diff`."""
        with self._open_trace() as trace, open(path, "wb") as copy:
            shutil.copyfileobj(trace, copy)

    def export(self, path: Path, format: str) -> None:
        """Writes one of the formats of `ptxprobe report`, such as "html" or "perfetto"."""
        with self._reading("--format", format, "-o", os.path.abspath(path)):
            pass

    def __str__(self) -> str:
        with self._reading() as text:
            return text.read()

    def __repr__(self) -> str:
        if self._trace is None:
            return "<ptxprobe.Run: under way>"
        launches = self.summary["launches"]
        return (
            f"<ptxprobe.Run: findings {len(self.findings)}; "
            f"launches probed {launches['probed']}, unprobed {launches['skipped']}>"
        )

    def _repr_html_(self) -> str | None:
        if self._trace is None:
            return None
        with self._reading("--format", "html") as page:
            return (
                '<iframe title="ptxprobe" sandbox="allow-scripts" '
                'style="width: 100%; height: 42em; border: 1px solid #8888; resize: vertical" '
                f'srcdoc="{html.escape(page.read())}"></iframe>'
            )


def opening(kind: str) -> str:
    return f'{{"type":"{kind}",'


def load(path: Path) -> Run:
    """Opens what `--trace` or `Run.save` has written. It needs no GPU."""
    run = Run()
    # A copy, since the file may be written again while these results are in use.
    run._take(copy := tempfile.TemporaryFile())  # noqa: SIM115
    with open(path, "rb") as trace:
        shutil.copyfileobj(trace, copy)
    copy.flush()
    try:
        _ = run.summary
    except Error as error:
        raise Error(f"{os.fspath(path)}: {error}") from None
    return run
