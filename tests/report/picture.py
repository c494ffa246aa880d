"""Remakes docs/inspect.svg: python -m tests.report.picture"""

import contextlib
import io
import re
from pathlib import Path

from rich.console import Console

from tfgraph_import import inspect

ROOT = Path(__file__).parents[2]
MODEL = "examples/small_classifier.pbtxt"

if __name__ == "__main__":
    console = Console(record=True, width=110, file=io.StringIO())
    with contextlib.chdir(ROOT):
        console.print(inspect(MODEL, layers=True))
    picture = console.export_svg(title=f"tfgraph2net inspect {MODEL} --layers", unique_id="inspect")
    # Without its web fonts, the picture asks nothing of the network.
    (ROOT / "docs" / "inspect.svg").write_text(re.sub(r"@font-face \{.*?\}", "", picture, flags=re.DOTALL), "utf-8")
