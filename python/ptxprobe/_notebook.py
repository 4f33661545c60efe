"""Shows results in a terminal or a notebook, and defines `%%ptxprobe`."""

from __future__ import annotations

import html
import linecache
import os
import re
import shlex
import sys
from typing import TYPE_CHECKING, Any

from ._arguments import spec_words
from ._errors import Error
from ._results import Run

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def running_shell() -> InteractiveShell | None:
    module = sys.modules.get("IPython")
    shell: InteractiveShell | None = module.get_ipython() if module else None
    return shell


def with_cells(text: str, shell: Any) -> str:
    """A cell has a made-up file name, and no file. This gives it its number and its lines."""
    cells = {
        os.path.basename(file): (file, named[1])
        for file in list(linecache.cache)
        if (named := shell.compile.format_code_name(file))
    }

    def in_cell(place: re.Match[str]) -> str:
        if place[1] not in cells:
            return place[0]
        own = f"{cells[place[1]][1]}:{place[2]}"
        return own.ljust(len(place[0])) if place[3] else own  # Columns stay in line.

    lines = []
    for line in text.splitlines():
        lines.append(re.sub(r"(\d+\.py):(\d+)(  )?", in_cell, line))
        if (finding := re.match(r"( +\d+\. )(\d+\.py):(\d+)", line)) and finding[2] in cells:
            source = linecache.getline(cells[finding[2]][0], int(finding[3])).strip()
            lines.append(f"{' ' * len(finding[1])}| {source}")
    return "\n".join(lines) + "\n"


def show(run: Run) -> None:
    """The text that the command would print."""
    if hasattr(running_shell(), "kernel"):  # Jupyter shows stderr as a failure, and wraps tables.
        text = with_cells(str(run), running_shell())
        page = f'<pre style="white-space: pre; overflow-x: auto">{html.escape(text)}</pre>'
        sys.modules["IPython.display"].display({"text/plain": text, "text/html": page}, raw=True)
    elif sys.stderr.isatty() and id(sys.stderr) == id(sys.__stderr__):
        sys.stderr.flush()
        run._report([], sys.stderr)  # In colour.
    else:
        print(run, end="", file=sys.stderr)


def magic_words(line: str) -> list[str]:
    """Specs come first, as `probe` takes them, and then the command's options."""
    words = shlex.split(line)
    mode = words.pop(0) if words[:1] == ["profile"] else "run"
    count = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    if mode == "run" and not words:
        raise Error("there is nothing to probe: give a spec, as in %%ptxprobe nan")
    return [mode, *(word for spec in words[:count] for word in spec_words(spec)), *words[count:]]


def add_magic(shell: Any) -> None:
    from IPython.core.error import UsageError
    from IPython.core.magic import no_var_expand

    from ._blocks import Block

    def ptxprobe(line: str, cell: str) -> Run:
        """%%ptxprobe [profile] [SPEC...] [OPTIONS]: probes the cell, and returns its results."""
        try:
            with Block(magic_words(line)) as run:
                shell.ex(compile_cell(shell, cell))
        except Error as error:
            raise UsageError(str(error)) from None
        return run

    shell.register_magic_function(no_var_expand(ptxprobe), "cell")


def compile_cell(shell: Any, cell: str) -> Any:
    """Its lines have the numbers that the notebook shows, where the magic is the first."""
    source = "\n" + shell.transform_cell(cell)
    number = len(shell.history_manager.input_hist_raw) - 1
    return compile(source, shell.compile.cache(source, number), "exec")
