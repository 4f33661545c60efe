"""The example notebook and `%%ptxprobe`, in a real Jupyter kernel."""

import html
from pathlib import Path

import nbclient
import nbformat

SAMPLES = Path(__file__).parents[2] / "samples/notebook"


def outputs_of(notebook, folder=".", **options):
    nbclient.execute(notebook, cwd=str(folder), timeout=300, **options)
    return [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]


def cells(*sources):
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(each) for each in sources])


def test_the_example_finds_its_nan_and_its_stride():
    outputs = outputs_of(nbformat.read(SAMPLES / "first_probes.ipynb", as_version=4), SAMPLES)
    _, nan, line, table, page, magic = outputs
    assert "NaN" in nan[0].data["text/plain"] and "<pre" in nan[0].data["text/html"]
    assert line[0].data["text/plain"] == "3"
    assert "<table" in table[-1].data["text/html"]
    assert "8.0x the sectors" in html.unescape(page[0].data["text/html"])
    assert "found nothing" in magic[0].data["text/plain"]
    assert not any(each.get("name") == "stderr" for own in outputs for each in own)


def test_the_magic_names_the_cells_line_and_shares_its_variables():
    _, probed, after = outputs_of(
        cells(
            "import ptxprobe, gpu",
            "%%ptxprobe nan --launch-skip 1\ngpu.root(-1)\nx = gpu.root(-1)",
            "x.count, _.findings[0].where.line",
        )
    )
    assert "1. In[2]:3 " in probed[0].data["text/plain"]
    assert "| x = gpu.root(-1)" in probed[0].data["text/plain"]
    assert probed[1].data["text/html"].startswith("<iframe")
    assert after[0].data["text/plain"] == "(32, 3)"


def test_errors_in_the_magic_are_short_and_the_cells_own_pass_through():
    _, bad, failing = outputs_of(
        cells(
            "%load_ext ptxprobe\nimport gpu",
            "%%ptxprobe nam\npass",
            "%%ptxprobe nan\ngpu.root(-1)\n1 / 0",
        ),
        allow_errors=True,
    )
    assert "no built-in spec 'nam'" in str(bad) and "Traceback" not in str(bad)
    assert "NaN" in failing[0].data["text/plain"]
    assert failing[-1].ename == "ZeroDivisionError"


def test_a_users_text_stays_text():
    name = "<img src=x onerror=alert(1)>"
    spec = {"at": "store", "aggregate": {"n": "count()"}, "report": {"message": name}}
    _, shown = outputs_of(
        cells("import ptxprobe, gpu", f"with ptxprobe.probe({spec}) as run: gpu.root(1)\nrun")
    )
    assert name in shown[0].data["text/plain"]
    assert all("<img" not in each.data["text/html"] for each in shown)
