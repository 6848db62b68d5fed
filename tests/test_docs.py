"""The manual's examples run: its Python, and the gramian commands that follow from it."""

import re
import shlex
import sys
import types
from pathlib import Path

import pytest

from gramian import cli

ROOT = Path(__file__).parents[1]
PAGES = {
    page.name: re.findall(r"^```(\w*)\n(.*?)^```", text, re.S | re.M)
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
    if "```python" in (text := page.read_text("utf-8"))
}
# Other pages show commands on files that they do not make.
WALKTHROUGHS = {"README.md", "export.md", *(page.name for page in ROOT.glob("docs/guides/*.md"))}


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for language, code in PAGES[page]:
        if "import onnxruntime" in code:
            pytest.importorskip("onnxruntime")
        if language == "python":
            exec(compile(code, page, "exec"), vars(module))
        elif language == "sh" and page in WALKTHROUGHS:
            for command in re.findall(
                r"^gramian (.*?)(?: > .*| --scheduler ADDRESS)?$", code, re.M
            ):
                assert cli.run(shlex.split(command)) == 0, command
