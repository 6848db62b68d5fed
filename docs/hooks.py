"""MkDocs hooks that make links to examples/ work on the site as they do in the repository."""

from pathlib import Path

from mkdocs.structure.files import File

EXAMPLES = Path(__file__).parents[1] / "examples"


def on_files(files, config):
    for path in EXAMPLES.glob("*.py"):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("../examples/", "examples/")
