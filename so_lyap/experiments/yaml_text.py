"""YAML read as text alone, so that only a key's own type decides what a value means.

YAML 1.1 would read `1e-5` as a string, `010` as eight and `1:30` as ninety.
"""

import itertools
from typing import Any

lazy import yaml

from so_lyap.errors import InputError

# Aliases can make a small file expand without end.
MOST_VALUES = 20_000


def read_yaml(source: str | bytes) -> Any:
    """Nested dicts and lists of strings, and None for a null. Raises InputError with the line."""
    count = itertools.count()

    def plain(node: yaml.Node) -> Any:
        if next(count) > MOST_VALUES:
            raise InputError(f"it has more than {MOST_VALUES:,} values")
        if isinstance(node, yaml.SequenceNode):
            return [plain(item) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value
        mapping = {}
        for key, value in node.value:
            if (name := str(plain(key))) in mapping:
                raise InputError(f"line {key.start_mark.line + 1} sets {name} a second time")
            mapping[name] = plain(value)
        return mapping

    try:
        documents = [plain(node) for node in yaml.compose_all(source, yaml.SafeLoader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        tabs = "; use spaces, not tabs" * ("\\t" in str(error.problem))
        raise InputError(f"line {line} is not valid YAML ({error.problem}{tabs})") from None
    except yaml.YAMLError:
        raise InputError("it is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError("it is nested too deeply") from None
    filled = [document for document in documents if document is not None]
    if len(filled) > 1:
        raise InputError("it holds several documents; remove the `---` between them")
    return filled[0] if filled else None
