"""Build settings from plain values, and refuse the ones that cannot work."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from cochsep.errors import ConfigError

Schema = TypeVar("Schema")


def _writable(node: DictConfig) -> DictConfig:
    """Lift the read-only flag that OmegaConf gives to each frozen dataclass."""
    OmegaConf.set_readonly(node, False)
    for _, child in node.items_ex(resolve=False):
        if isinstance(child, DictConfig):
            _writable(child)
    return node


def literal(value: Any) -> Any:
    """Escape resolved values, so that OmegaConf takes no ``${`` in them for an interpolation."""
    if isinstance(value, Mapping):
        return {name: literal(one) for name, one in value.items()}
    if isinstance(value, list):
        return [literal(one) for one in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def parse(schema: type[Schema], values: Mapping[str, Any]) -> Schema:
    """Build settings from nested values, rejecting unknown keys and wrong types."""
    try:
        parsed = OmegaConf.to_object(
            OmegaConf.merge(_writable(OmegaConf.structured(schema)), values)
        )
    except MissingMandatoryValue as error:
        raise ConfigError(f"{error.full_key}= is required.") from error
    except ConfigKeyError as error:
        raise ConfigError(f"{error.full_key} is not a setting.") from error
    except OmegaConfBaseException as error:
        key = error.full_key or "A group of settings cannot take one value"
        raise ConfigError(f"{key}: {str(error).splitlines()[0]}.") from error
    assert isinstance(parsed, schema)
    return parsed


def require(condition: bool, key: str, value: object, expected: str) -> None:
    """Refuse a setting, saying what it should have been."""
    if not condition:
        raise ConfigError(f"{key} must be {expected}, not {value}.")


def require_choice(key: str, value: str, choices: Collection[str]) -> None:
    """Refuse a setting that is not one of ``choices``."""
    require(value in choices, key, value, f"one of {', '.join(choices)}")


def require_range(group: str, owner: object, low: float, high: float, *names: str) -> None:
    """Refuse any of the named fields of ``owner`` that lies outside ``[low, high]``."""
    expected = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    for name in names:
        value = getattr(owner, name)
        require(low <= value <= high and math.isfinite(value), group + name, value, expected)


def as_numbers(key: str, value: Any, low: float, high: float, expected: str) -> list[float]:
    """Accept one number, or a list of them, strictly between the limits; give them ascending."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    numbers = all(type(v) in (int, float) and low < v < high for v in values)
    require(bool(values) and numbers, key, value, f"{expected} or a list of them")
    return sorted({float(v) for v in values})
