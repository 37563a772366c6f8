"""A run's report: one HTML file that needs no other, and no network."""

import base64
import decimal
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jinja2

from so_lyap.runs.folder import MANIFEST, RunFolder

REPORT = "report.html"


def write_report(folder: RunFolder, template: str, figures: Sequence[str], **fields: Any) -> None:
    """Fills a template, which escapes every field. `figures` name PNG files in the folder."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("so_lyap.plots"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"percent": _percent, "rounded_down": _rounded_down}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    images = {
        name: base64.b64encode((folder.path / name).read_bytes()).decode()
        for name in figures
        if folder.has(name)
    }
    versions = folder.read(MANIFEST, lambda manifest: dict(manifest.get("versions", {})))
    page = environment.get_template(template).render(fields, images=images, versions=versions)
    folder.write(REPORT, page)


def write_resnet_report(
    folder: RunFolder, result: Mapping[str, Any], *, command: str, config: str
) -> None:
    """The result as a table, and every figure in the folder."""
    figures = sorted(path.name for path in folder.path.glob("[!.]*.png"))
    fields = {"result": result, "rows": list(_rows(result)), "command": command, "config": config}
    write_report(folder, "resnet.html.jinja", figures, **fields)


def _rows(result: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in result.items():
        name = f"{prefix}{key}".replace("_", " ")
        if isinstance(value, Mapping):
            yield from _rows(value, f"{name}: ")
        elif value is not None and name != "format":
            yield name, f"{value:.4g}" if isinstance(value, float) else str(value)


def _rounded_down(value: float) -> str:
    """To four digits, for a figure that is a promise."""
    digits = decimal.Context(4, decimal.ROUND_DOWN).create_decimal(repr(value))
    return f"{float(digits):g}"


def _percent(share: float) -> str:
    """To a tenth of a point, or to two digits for a small share."""
    return f"{100 * share:.2g}%" if share < 0.01 else f"{share:.1%}"
