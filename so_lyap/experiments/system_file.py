"""`system=path/to/file.yaml`: the user's own settings on top of a built-in choice."""

from pathlib import Path
from typing import Any

from so_lyap.errors import InputError
from so_lyap.experiments.catalog import require_choice
from so_lyap.experiments.yaml_text import read_yaml

MOST_BYTES = 100_000
FUNCTIONS = ("dynamics", "constraint")


def is_file_choice(name: object) -> bool:
    return isinstance(name, str) and ("/" in name or name.lower().endswith((".yaml", ".yml")))


def read_system_file(name: str) -> tuple[str, str, dict[str, Any]]:
    """The system's name, the choice that it starts from, and its settings by lower-case key."""
    path = Path(name).expanduser()
    try:
        with path.open("rb") as file:
            source = file.read(MOST_BYTES + 1)
        if len(source) > MOST_BYTES:
            raise InputError(f"it is past the limit of {MOST_BYTES:,} bytes")
        # Text pasted from a web page has no-break spaces.
        settings = _settings(read_yaml(source.replace("\N{NO-BREAK SPACE}".encode(), b" ")))
    except OSError as error:
        raise InputError(f"Cannot read system={name}: {error.strerror}. Check the path.") from None
    except InputError as error:
        raise InputError(f"Cannot read system={name}: {error}.") from None
    for key in FUNCTIONS:
        if isinstance(settings.get(key), str):
            settings[key] = str(path.parent / Path(settings[key]).expanduser())
    kind = settings.pop("kind", "custom" if "dynamics" in settings else "rigid_body")
    base = require_choice(f"`kind` (in {name})", "system", str(kind).lower())
    return str(settings.pop("name", None) or path.stem), base, settings


def _settings(content: Any) -> dict[str, Any]:
    if not (isinstance(content, dict) and content):
        raise InputError("it has no `key: value` lines; `so-lyap new NAME` writes an example")
    settings = {key.lower(): value for key, value in content.items()}
    if len(settings) < len(content):
        raise InputError("it sets a key twice, in different letter case")
    return _settings(settings["system"]) if list(settings) == ["system"] else settings
