"""The package's exceptions."""

from __future__ import annotations

import re


class Error(RuntimeError):
    """ptxprobe could not do what was asked. The text says why, and what to change."""


class SpecError(Error):
    """A fault in a spec, at `line` and `column` of `file`. That is `-e` for text or a dict."""

    def __init__(self, text: str, file: str = "", line: int = 0, column: int = 0) -> None:
        super().__init__(text)
        self.file, self.line, self.column = file, line, column


def error_from(printed: str) -> Error:
    """For what the command has printed as it failed."""
    text = printed.strip()
    if place := re.match(r"(?!ptxprobe: )(.+?):(\d+):(\d+): ", text):
        return SpecError(text, place[1], int(place[2]), int(place[3]))
    text = re.sub(r"\nSee `ptxprobe .*--help`\.$", "", text)
    return Error(text.removeprefix("ptxprobe: error: ") or "ptxprobe ended with no message")
