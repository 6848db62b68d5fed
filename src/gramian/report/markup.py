"""The templates, with every value escaped."""

from functools import cache
from typing import Any

import jinja2

from gramian.errors import listed, printable
from gramian.report.faults import faults
from gramian.report.layout import lay_out


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gramian.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(lay_out=lay_out, faults=faults, listed=listed, printable=printable)
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
