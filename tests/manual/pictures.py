"""Draw a page's pictures again: each is the figure of the code block above it.

python -m tests.manual.pictures README.md docs/recipes.md
"""

import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PARTS = re.compile(r"^```python\n(.*?)^```|^!\[[^]]*\]\((.*?)\)", re.MULTILINE | re.DOTALL)

if __name__ == "__main__":
    for page in map(Path, sys.argv[1:]):
        names, waiting = {}, []
        for code, picture in PARTS.findall(page.read_text()):
            waiting.append(code)
            if picture:
                exec("\n".join(waiting), names)
                plt.savefig(page.parent / picture, dpi=90, bbox_inches="tight")
                plt.close("all")
                waiting.clear()
