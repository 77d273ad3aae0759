"""Takes the fields that are read out of an object that a person wrote, and refuses a misshapen one."""

from typing import Any

from compatgate.objects import Json
from compatgate.safe_yaml.nodes import NULLS


def shaped(value: Any, shape: Any, path: str = "") -> Any:
    """Return the parts of `value` that `shape` names, with nulls made empty. Raises ValueError.

    A shape is `str`, a list of one shape, or a mapping of shapes, in which `*` stands for any key.
    """
    expected: Any = shape if shape is str else type(shape)
    if value is None or (expected is not str and isinstance(value, str) and value in NULLS):
        return expected()
    if expected is str and not isinstance(value, dict | list):
        return value if isinstance(value, str) else str(value).lower()
    if not isinstance(value, expected):
        wanted = {str: "text", list: "a list", dict: "a mapping"}[expected]
        raise ValueError(f"{path.lstrip('.')} must be {wanted}")
    if expected is list:
        return [shaped(item, shape[0], f"{path}[{position}]") for position, item in enumerate(value)]
    return _shaped_mapping(value, shape, path)


def _shaped_mapping(value: Json, shape: Json, path: str) -> Json:
    for key in shape:
        if key not in value and key.lower() in map(str.lower, value):
            field = f"{path}.{key}".lstrip(".")
            raise ValueError(f"{field} must be spelled in just that case")
    kept = {}
    for key, item in value.items():
        if item_shape := shape.get(key) or shape.get("*"):
            kept[key] = shaped(item, item_shape, f"{path}.{key}")
    return kept
