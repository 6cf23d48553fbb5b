"""The built-in models, by name."""

from typing import Any

from mcparity.core.errors import create_unknown_error
from mcparity.models.bandit.family import BANDIT
from mcparity.models.exact.catalog import POSTERIORS
from mcparity.models.family import ModelFamily
from mcparity.models.normal.family import NORMAL

FAMILIES: dict[str, ModelFamily[Any]] = {"normal": NORMAL, "bandit": BANDIT}


def get_family(name: str) -> ModelFamily[Any]:
    """Return the built-in family `name`, or raise InputError if there is none."""
    if name not in FAMILIES:
        raise create_unknown_error(
            "model", name, [*FAMILIES, *POSTERIORS], "Your own is written file.py:object."
        )
    return FAMILIES[name]
