"""The templates that ship in the package."""

import jinja2

ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("condor_mesos.node"),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
    auto_reload=False,
)


def render(template: str, **values: object) -> str:
    return ENVIRONMENT.get_template(template).render(values)
