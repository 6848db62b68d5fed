"""What MkDocs needs to be told about this repository."""

from pathlib import Path

import griffe
from mkdocs.structure.files import File

EXAMPLES = Path(__file__).parents[1] / "examples"


class Estimators(griffe.Extension):
    """Read `@estimator` as the `@dataclass` that it applies, so that parameters are shown."""

    def on_class_members(self, *, cls, **_):
        for decorator in cls.decorators:
            if decorator.callable_path == "gramian.estimators.options.estimator":
                decorator.value = griffe.ExprName("dataclasses.dataclass")
                # Griffe would take private class variables for parameters.
                for name in [name for name in cls.members if name != "_" and name[0] == "_"]:
                    del cls[name]


def on_files(files, config):
    """Publish examples/, which pages link to."""
    for path in EXAMPLES.glob("*.py"):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("../examples/", "examples/")
