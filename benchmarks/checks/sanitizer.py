"""sanitizer.py PREFIX: which of the tests' planted faults compute-sanitizer finds.

PREFIX is where ptxprobe is installed or built. Each fault is tried under the tool that fits it.
"""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = {"nan": "initcheck", "out-of-bounds": "memcheck", "races": "racecheck", "hang": "synccheck"}


def finds(check: str, command: list[str]) -> bool:
    sanitizer = ["compute-sanitizer", "--tool", TOOLS[check]]
    done = subprocess.run([*sanitizer, *command], capture_output=True, text=True, check=False)
    summary = re.search(r"SUMMARY: (\d+)", done.stdout)
    if summary is None:
        raise RuntimeError(done.stdout + done.stderr)
    return summary[1] != "0"


def main() -> None:
    prefix = Path(sys.argv[1])
    folder = prefix / "share/ptxprobe/tests/planted"
    marks = re.compile(r"Here: (\w+)")
    faults = [
        (check, [str(prefix / "libexec/ptxprobe/planted-faults"), check, name])
        for check in TOOLS
        for name in marks.findall((folder / f"{check}.cu").read_text())
    ]
    script = folder / "frameworks.py"
    for section in script.read_text().split("# ---- ")[1:]:
        check = section.split()[0]
        faults += [(check, [sys.executable, str(script), name]) for name in marks.findall(section)]
    with ThreadPoolExecutor(8) as pool:
        verdicts = pool.map(lambda fault: finds(*fault), faults)
        for (check, command), is_found in zip(faults, verdicts, strict=True):
            print(check, command[-1], "found" if is_found else "missed", flush=True)


if __name__ == "__main__":
    main()
