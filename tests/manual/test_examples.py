"""Runs the manual's examples and the notebooks. They are slow, so they are outside the default test run."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import bayesgp as bg

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if BLOCK.search(page.read_text())
]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
SILENCER = re.compile(r"filterwarnings|simplefilter|catch_warnings|setLevel")
LOCAL_PATH = re.compile(r"\.py:\d+|(?<!\S)/\w+/")


@pytest.fixture(autouse=True)
def reduced_size(monkeypatch):
    monkeypatch.setenv("BAYESGP_QUICK", "1")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text())))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook(path, tmp_path, monkeypatch, request):
    if "uci" in path.stem:
        monkeypatch.setenv("BAYESGP_DATASETS", str(request.getfixturevalue("data_dir") / "upstream"))
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": tmp_path}}).execute()


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_shows_its_warnings_without_paths(path):
    cells = [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code"]
    assert not any(SILENCER.search(cell.source) for cell in cells)
    outputs = [output for cell in cells for output in cell.outputs]
    assert outputs and not any(output.output_type == "error" for output in outputs)
    assert not any(LOCAL_PATH.search(output.get("text", "")) for output in outputs)


def test_the_reference_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text()
    assert set(re.findall(r"^::: bayesgp\.(\w+)", text, re.MULTILINE)) == set(bg.__all__)
    spaces = {name: getattr(bg, name) for name in bg.__all__ if inspect.ismodule(getattr(bg, name))}
    inner = {f"{name}.{member}" for name, space in spaces.items() for member in space.__all__}
    assert set(re.findall(r"^\| `([\w.]+)` \|", text, re.MULTILINE)) == inner | (bg.__all__ - spaces.keys())
