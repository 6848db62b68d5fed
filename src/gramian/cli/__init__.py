"""Arguments in, text out. Commands import the library only once they run."""

import atexit
import gc
import os
import sys
import warnings
from contextlib import suppress
from typing import Annotated, NoReturn

import typer

import gramian
from gramian.cli.export import export
from gramian.cli.fit import fit
from gramian.cli.output import complain
from gramian.cli.predict import predict
from gramian.cli.stream import stream

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (fit, predict, stream, export):
    app.command()(command)


@app.callback(invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]})
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Linear models that are right by default, and fast.

    \b
    Example:
      gramian fit houses.csv "log(price) ~ area + district" --save model.json
      gramian predict model.json new.csv
    """
    if version or context.invoked_subcommand is None:
        print(f"gramian {gramian.__version__}" if version else context.get_help())
        raise typer.Exit


def main() -> NoReturn:
    # Looking for cycles among the objects that imports create, and freeing them one by one at exit,
    # would take a quarter of a small fit's time. The first exit handler runs last.
    gc.set_threshold(300_000)
    status = 1
    atexit.register(lambda: os._exit(status))
    status = run(sys.argv[1:])
    with suppress(BrokenPipeError):
        sys.stdout.flush()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run a command, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: complain("Warning", message)
            return app(arguments, prog_name="gramian", standalone_mode=False) or 0
    except typer.TyperException as error:
        complain("Error", error.format_message())
        return 2
    except MemoryError:
        complain("Error", "Out of memory. Use fewer terms or fewer rows.")
    except OSError as error:
        complain("Error", f"{error.filename}: {error.strerror}." if error.filename else error)
    except (ValueError, ImportError) as error:
        complain("Error", error)
    return 1
