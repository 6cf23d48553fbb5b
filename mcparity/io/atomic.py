"""Atomic file writes: neither a concurrent reader nor a crash observes a partial file."""

import shutil
import uuid
from pathlib import Path

from mcparity.core.errors import InputError


def write_file_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content`. Symlinks are kept. A pipe or device is written directly."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    if path.exists() and not path.is_file():
        path.write_bytes(content)
        return
    target = path.resolve()
    temporary_path = target.with_name(f".{target.name[:64]}.{uuid.uuid4().hex[:8]}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.write_bytes(content)
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    except OSError as error:
        error.filename = str(path)  # Report `path`, not `temporary_path`.
        raise
    finally:
        if temporary_path.exists():
            temporary_path.unlink()
