"""Turns the arguments of `probe` and `profile` into those of the command."""

from __future__ import annotations

import json
import os
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from ._errors import Error

Spec = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Mapping[str, Any]]

# Their work is done by the block itself, or by `Run`.
NOT_IN_BLOCKS = {
    "--format": "use run.export()",
    "--output": "use run.export()",
    "-o": "use run.export()",
    "--trace": "use run.save()",
    "--error-exitcode": "test run.findings",
    "--stop-on-event": "it would kill the interpreter",
}


def spec_words(spec: Spec) -> list[str]:
    if isinstance(spec, os.PathLike):
        return ["--spec", os.fspath(spec)]
    if not isinstance(spec, str):
        return ["-e", json.dumps(spec, indent=1, ensure_ascii=False, default=as_plain)]
    if re.fullmatch(r"[\w-]+", spec):
        return ["-p", spec]
    if re.search(r":\s|\n", spec) and not os.path.isfile(spec):
        return ["-e", textwrap.dedent(spec)]
    return ["--spec", spec]


def as_plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a spec cannot hold a {type(value).__name__}")


def option_words(name: str, value: object) -> list[str]:
    option = "--" + name.replace("_", "-")
    if isinstance(value, Mapping) and name == "params":
        return [word for key, own in value.items() for word in ("-D", f"{key}={scalar(own)}")]
    if isinstance(value, list | tuple):
        return [word for each in value for word in option_words(name, each)]
    if value is None or isinstance(value, bool):
        return [option] if value else []
    return [option, str(value)]


def scalar(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def command_words(specs: Sequence[Spec], options: Mapping[str, object]) -> list[str]:
    words = [word for spec in specs for word in spec_words(spec)]
    return words + [word for each in options.items() for word in option_words(*each)]


def refuse_misplaced(words: Sequence[str]) -> None:
    for word in words:
        option = word.partition("=")[0]
        if option in NOT_IN_BLOCKS:
            raise Error(f"a block takes no {option}: {NOT_IN_BLOCKS[option]}")
