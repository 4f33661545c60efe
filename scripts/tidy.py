#!/usr/bin/env python3
"""tidy.py CLANG_TIDY UNITY_BUILD < FILES: runs clang-tidy on C++ files, whose names end in NULs.

Most of clang-tidy's time goes to headers, so it checks the build's unity files, a folder at a time.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# These checks look only at the file that clang-tidy is given, not at those that it includes.
MAIN_FILE_CHECKS = "-*,misc-unused-using-decls,misc-unused-alias-decls"
NEEDS_MAIN_FILE_CHECKS = re.compile(r"^\s*(using [\w:]+;|namespace \w+ =)", re.MULTILINE)
# This one reads all of the standard library, so it is left out where it has nothing to check.
FORWARD_CHECK = "bugprone-forward-declaration-namespace"
FORWARD_DECLARATION = re.compile(r"^(class|struct|union) \w+;", re.MULTILINE)


def declares_forward(sources: set[Path]) -> bool:
    """Whether one of `sources`, or a header beside them, has a forward declaration."""
    headers = {header for source in sources for header in source.parent.glob("*.h")}
    return any(FORWARD_DECLARATION.search(file.read_text()) for file in sources | headers)


def commands(tidy: str, build: Path, sources: set[Path]) -> list[list[str]]:
    """The slow ones come first."""
    check = [tidy, "--quiet", "--extra-arg=-fno-caret-diagnostics"]
    whole, alone = [], []
    unseen = set(sources)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        unit = Path(entry["file"])
        is_unity = unit.parent.name == "Unity"
        included = re.findall(r'#include "(.*)"', unit.read_text()) if is_unity else [unit]
        members = {Path(name) for name in included} & unseen
        if not members:
            continue
        unseen -= members
        words = shlex.split(entry["command"])
        flags = words[1 : words.index("-o")]
        options = ["--config-file=.clang-tidy"]
        if not declares_forward(members):
            options.append(f"--checks=-{FORWARD_CHECK}")
        whole.append([*check, *options, str(unit), "--", *flags])
        for source in members - {unit}:
            if NEEDS_MAIN_FILE_CHECKS.search(source.read_text()):
                alone.append([*check, f"--checks={MAIN_FILE_CHECKS}", str(source), "--", *flags])
    unbuilt = [[*check, "-p", str(build), str(source)] for source in unseen]
    return whole + unbuilt + alone


def main() -> int:
    tidy, build = sys.argv[1:]
    sources = {Path(name).absolute() for name in sys.stdin.read().split("\0") if name}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        statuses = list(pool.map(subprocess.call, commands(tidy, Path(build), sources)))
    return int(any(statuses))


if __name__ == "__main__":
    sys.exit(main())
