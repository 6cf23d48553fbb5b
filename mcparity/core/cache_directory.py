"""The directory that caches references and compiled Stan programs."""

import os
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    """Return `$MCPARITY_CACHE` if it is set, else the platform's user cache directory."""
    return Path(os.environ.get("MCPARITY_CACHE") or platformdirs.user_cache_dir("mcparity"))
