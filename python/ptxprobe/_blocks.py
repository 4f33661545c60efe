"""`probe`, `profile` and `phase`."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import ClassVar

from . import _agent
from ._arguments import Spec, command_words, refuse_misplaced
from ._errors import Error
from ._notebook import show
from ._results import Run
from ._session import Session


class Block:
    """A context manager that probes all threads of this process. `words` are the command's."""

    _open: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self, words: Sequence[str], quiet: bool = False) -> None:
        refuse_misplaced(words)
        self._words, self._quiet = words, quiet

    def __enter__(self) -> Run:
        _agent.require_hooks()
        if not Block._open.acquire(blocking=False):
            raise Error("another ptxprobe block is open; give one block all the specs")
        with contextlib.ExitStack() as ending:
            ending.callback(Block._open.release)
            session, run = Session(self._words), Run()

            @ending.callback
            def finish() -> None:
                self._failure = session.finish()
                run._take(session.trace)

            ending.callback(_agent.detach)
            _agent.attach(session.socket, session.needs)
            self._ending, self._run, self._pid = ending.pop_all(), run, os.getpid()
        return run

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if os.getpid() != self._pid:  # A forked child was never in the block.
            return
        self._ending.close()
        if not self._quiet:
            with contextlib.suppress(Error):  # The failure says more.
                show(self._run)
        if self._failure is not None and error is None:
            raise self._failure


os.register_at_fork(after_in_child=lambda: setattr(Block, "_open", threading.Lock()))


def probe(*specs: Spec, quiet: bool = False, **options: object) -> Block:
    """Probes the kernels that are launched in a `with` block, and shows the results at its end.

    A spec is a built-in's name, a path, YAML text or a dict. The options are those of the command:
    `kernel="gemm*"`, `launch_count=3`, `host_trace=True`, and `params={...}` for `-D`.
    """
    if not specs and not options:
        raise Error('there is nothing to probe: give a spec, as in probe("nan")')
    return Block(["run", *command_words(specs, options)], quiet)


def profile(*specs: Spec, quiet: bool = False, **options: object) -> Block:
    """Says why a `with` block is slow, as `ptxprobe profile` does. It takes what `probe` takes."""
    return Block(["profile", *command_words(specs, options)], quiet)


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    """Names a part of the calling thread's work. It is also a decorator."""
    _agent.mark_phase(name)
    try:
        yield
    finally:
        _agent.mark_phase(None)
