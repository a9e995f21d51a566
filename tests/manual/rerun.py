"""Run notebooks in place, keeping their warnings but not the paths that Python prints with them.

python -m tests.manual.rerun notebooks/01-quick-start.ipynb [...]
"""

import re
import sys
import tempfile

import nbformat
from nbclient import NotebookClient

# Python prints "path:line: Category: message", and then the line of source, indented.
LOCATED = re.compile(r"^\S+\.py:\d+: (\w+: .*\n)(?:  .*\n)?", re.MULTILINE)


def is_erased_progress_bar(output):
    data = output.get("data", {})
    return output.output_type == "display_data" and not data.get("text/plain", "").strip()


def rerun(path):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        options = {"timeout": None, "record_timing": False, "coalesce_streams": True}
        NotebookClient(notebook, resources={"metadata": {"path": folder}}, **options).execute()
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if not is_erased_progress_bar(output)]
            for output in cell.outputs:
                if output.get("name") == "stderr":
                    output.text = LOCATED.sub(r"\1", output.text)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        rerun(each)
