"""make_seeds.py TARGET FOLDER: writes a fuzzer's first inputs, from the project's own files."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HEADER = ".version 8.3\n.target sm_90\n"
VECTOR_ADD = ROOT / "samples/vector_add/vector_add.ptx"
REWRITTEN = ROOT / "tests/cli/formats/format1.ptx"


def literals(folder: str) -> Iterator[str]:
    """The string literals of a folder's tests, with neighbours joined."""
    plain = r'"((?:[^"\\\n]|\\.)*)"'
    for source in sorted((ROOT / folder).glob("*.cpp")):
        for match in re.finditer(rf'(?s)R"(\w*)\((.*?)\)\1"|(?:{plain}\s*)+', source.read_text()):
            text = match[2] or "".join(re.findall(plain, match[0]))
            yield text.replace("\\n", "\n").replace('\\"', '"')


def made_by(*command: str | Path) -> bytes:
    """What the command writes to the file that stands for {} in it."""
    with tempfile.TemporaryDirectory() as folder:
        output = f"{folder}/out"
        subprocess.run([str(word).replace("{}", output) for word in command], check=True)
        return Path(output).read_bytes()


def ptx_seeds() -> Iterator[bytes]:
    yield VECTOR_ADD.read_bytes()
    for text in literals("tests/ptxparse"):
        if ";" in text:
            is_item = re.search(r"\.(entry|func|section|file)\b", text)
            yield (HEADER + (text if is_item else f".entry k() {{\n{text}\n}}")).encode()


def image_seeds() -> Iterator[bytes]:
    array = re.findall(r"__ptxprobe_manifest_\w+\[\d+\] = \{([^}]*)\}", REWRITTEN.read_text())[0]
    yield bytes(int(byte) for byte in array.split(","))
    for flags in (["-arch=sm_75"], ["-arch=sm_90a", "-c"], ["-arch=sm_100f", "-lineinfo"]):
        yield made_by("ptxas", *flags, VECTOR_ADD, "-o", "{}")
    entry = f"--image3=kind=ptx,sm=75,file={VECTOR_ADD}"
    for mode in ("none", "speed", "size"):
        yield made_by("fatbinary", "--create={}", f"--compress-mode={mode}", "--cmdline=-O2", entry)
    source = ROOT / "samples/problems/atomic-contention.cu"
    clip = ROOT / "samples/pipeline/clip.cu"
    for flags in (
        ["-cubin", clip],
        ["-cubin", "-rdc=true", source],
        ["-c", "-Xcompiler=-Os", clip],
    ):
        yield made_by("nvcc", "-arch=sm_75", "-lineinfo", f"-I{ROOT}", *flags, "-o", "{}")


def listing_seeds() -> Iterator[bytes]:
    with tempfile.TemporaryDirectory() as folder:
        hopper = [
            ROOT / f"tests/gpu/scenarios/{name}.cu" for name in ("hopper", "warp_specialised")
        ]
        problems = (ROOT / "samples/problems").glob("*.cu")
        for source in [ROOT / "tests/oracle/kernels.cu", *hopper, *problems]:
            cubin = Path(folder, "k.cubin")
            cubin.write_bytes(
                made_by(
                    "nvcc", "-arch=sm_90a", "-std=c++20", f"-I{ROOT}", "-cubin", source, "-o", "{}"
                )
            )
            text = subprocess.check_output(["nvdisasm", "--print-code", cubin], text=True)
            lines = re.findall(r"/\*\w+\*/\s+(.*?) ?;", re.sub(r"`\(.*?\)", "0x50", text))
            for start in range(0, len(lines), 24):
                yield "\n".join([*lines[start : start + 24], "EXIT"]).encode()


def spec_seeds() -> Iterator[bytes]:
    for folder in ("probes/builtin", "samples"):
        for spec in sorted((ROOT / folder).rglob("*.yaml")):
            yield re.sub(rb"(?m)^\s*#.*\n", b"", spec.read_bytes())
    for text in literals("tests/probes"):
        if re.search(r"\b(at|probes):", text):
            yield text.encode()
        elif re.search(r"[(<>=]", text):
            yield f"at: [load, branch]\ncapture:\n  x: {text}".encode()


def trace_seeds() -> Iterator[bytes]:
    for stored in sorted((ROOT / "tests/recording").glob("version*.trace")):
        for options in range(8):  # See trace_target.cpp.
            yield bytes([options]) + stored.read_bytes()


def main() -> None:
    target, folder = sys.argv[1:]
    seeds = globals()[f"{target}_seeds"]
    for number, seed in enumerate(seeds()):
        Path(folder, str(number)).write_bytes(seed)


if __name__ == "__main__":
    main()
