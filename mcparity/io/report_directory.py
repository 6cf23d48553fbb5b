"""A report directory: ownership of its files, and their atomic replacement.

mcparity owns a file only while its hash equals the recorded one. New files are written to a
staging directory first, and moved once it is complete. If the move is interrupted, the next
process that locks the directory completes it.
"""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from mcparity.core.errors import InputError
from mcparity.io.atomic import write_file_atomically

GENERATOR_MARKER = "Written by mcparity"  # At the top of each page.
RECORD_FILE = "report.json"
HTML_FILE = "report.html"
MARKDOWN_FILE = "report.md"
_LOCK_FILE = ".mcparity.lock"
_HASHES_FILE = ".mcparity.hashes"
_STAGING_DIRECTORY = ".mcparity.staging"
_PLAN_FILE = ".mcparity.plan"
_MAX_WRITE_SECONDS = 5.0  # A page modified this much later than its record counts as edited.


class FileConflictError(InputError):
    """The report would overwrite a file that mcparity does not own."""


def compute_digest(content: bytes) -> str:
    """Return the SHA-256 digest of `content`, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


class ReportDirectory:
    """The directory that a report is written to or read from."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @property
    def has_report(self) -> bool:
        """Whether the directory holds a complete report, committed or staged."""
        plan_path = self.path / _STAGING_DIRECTORY / _PLAN_FILE
        return (self.path / RECORD_FILE).is_file() or plan_path.is_file()

    def create_subdirectory(self, name: str) -> Path:
        """Create and return the subdirectory `name`, with a numeric suffix if that exists."""
        path = self.path / name
        number = 1
        while path.exists():
            number += 1
            path = self.path / f"{name}-{number}"
        path.mkdir()
        return path

    def create_directory(self) -> None:
        """Create the directory if it is missing. Raise `InputError` if it is not writable."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self.path):
                pass
        except OSError as error:
            raise InputError(
                f"Cannot write to {self.path}: {error.strerror}. Choose another --out."
            ) from None

    @classmethod
    def check_writable(
        cls, out: str | Path | None, names: Sequence[str] = (), inputs: Iterable[Path] = ()
    ) -> None:
        """Raise `InputError` if a report cannot be written to `out`. Call it before any work.

        Parameters
        ----------
        out
            The report directory, or None to skip the check.
        names
            The files that the report writes in addition to its record and pages.
        inputs
            The input files, which the report must not overwrite or delete.
        """
        if out is None:
            return
        directory = cls(out)
        directory.create_directory()
        with directory.acquire_lock():
            owned = directory._find_owned_files()
        output_names = [*names, RECORD_FILE, HTML_FILE, MARKDOWN_FILE]
        replaced_paths = {(directory.path / name).resolve() for name in (*owned, *output_names)}
        for path in inputs:
            if path.resolve() in replaced_paths:
                raise InputError(
                    f"{path} is an input, and the new report would replace it. "
                    "Choose another --out."
                )
        directory._require_owned(output_names, owned)

    @contextlib.contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the directory's file lock, and complete any interrupted replacement."""
        with contextlib.ExitStack() as stack:
            if os.access(self.path, os.W_OK):  # A read-only directory needs no lock.
                stack.enter_context(FileLock(self.path / _LOCK_FILE))
                self._commit_staged_files()
            yield

    def replace_files(self, contents: Mapping[str, bytes]) -> None:
        """Write `contents` in order, and delete the previous report's other unmodified files."""
        staging = self.path / _STAGING_DIRECTORY
        with self.acquire_lock():
            owned = self._find_owned_files()
            self._require_owned(contents, owned)
            try:
                for name, content in contents.items():
                    (staging / name).parent.mkdir(parents=True, exist_ok=True)
                    (staging / name).write_bytes(content)
                plan = {
                    "old": owned,
                    "new": {name: compute_digest(content) for name, content in contents.items()},
                }
                write_file_atomically(staging / _PLAN_FILE, json.dumps(plan).encode())
                self._commit_staged_files()
            except BaseException:
                self._commit_staged_files()
                raise

    def read_file(self, name: str, expected_digest: str) -> bytes | None:
        """Return the content of the file `name` after verifying it, or None if it is missing."""
        if not self._has_file(name):
            return None
        content = (self.path / name).read_bytes()
        if compute_digest(content) != expected_digest:
            raise InputError(
                f"{self.path / name} does not belong to {RECORD_FILE}: it was edited, or comes "
                "from another run. Move it away to open the rest of the report."
            )
        return content

    def _commit_staged_files(self) -> None:
        staging = self.path / _STAGING_DIRECTORY
        if plan := _read_json(staging / _PLAN_FILE):
            old_hashes = _parse_hashes(plan.get("old"))
            new_hashes = _parse_hashes(plan.get("new"))
            for name in new_hashes:
                staged_path = staging / name
                path = self.path / name
                can_replace = not path.exists() or self._hash_file(name) == old_hashes.get(name)
                if staged_path.is_file() and can_replace:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.move(staged_path, path)
            for name in old_hashes.keys() - new_hashes.keys():
                if self._hash_file(name) == old_hashes[name]:
                    (self.path / name).unlink()
            write_file_atomically(self.path / _HASHES_FILE, json.dumps(new_hashes).encode())
            (staging / _PLAN_FILE).unlink()
        shutil.rmtree(staging, ignore_errors=True)

    def _find_owned_files(self) -> dict[str, str]:
        """Return the digest of each file that mcparity wrote and that is unmodified, by name."""
        recorded = _parse_hashes(_read_json(self.path / RECORD_FILE).get("files"))
        recorded |= _parse_hashes(_read_json(self.path / _HASHES_FILE))
        for name in (RECORD_FILE, HTML_FILE, MARKDOWN_FILE):
            if self._is_empty(name) or (name not in recorded and self._is_unmodified(name)):
                recorded[name] = self._hash_file(name)
        return {
            name: digest
            for name, digest in recorded.items()
            if digest and self._hash_file(name) == digest
        }

    def _is_empty(self, name: str) -> bool:
        return self._has_file(name) and not (self.path / name).stat().st_size

    def _is_unmodified(self, name: str) -> bool:
        """Infer from its marker and modification time whether the file `name` is unmodified.

        A page has no recorded hash if 0.1.0 wrote it, or if a copy omitted the hidden files.
        """
        if not self._has_file(name):
            return False
        path = self.path / name
        record_path = self.path / RECORD_FILE
        with path.open("rb") as file:
            header = file.read(400)
        compact_header = b"".join(header.split())
        has_marker = (
            GENERATOR_MARKER.encode() in header or b'"generator":"mcparity"' in compact_header
        )
        is_newer = (
            record_path.is_file()
            and path.stat().st_mtime > record_path.stat().st_mtime + _MAX_WRITE_SECONDS
        )
        return has_marker and not is_newer

    def _require_owned(self, names: Iterable[str], owned: Mapping[str, str]) -> None:
        for name in names:
            path = self.path / name
            is_blocked = path.parent.exists() and not path.parent.is_dir()
            if is_blocked or (name not in owned and path.exists(follow_symlinks=False)):
                raise FileConflictError(
                    f"{path.parent if is_blocked else path} was not written by mcparity, or was "
                    "edited since. Move it, or choose another --out."
                )

    def _has_file(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and not path.is_symlink() and _is_relative(name)

    def _hash_file(self, name: str) -> str:
        if not self._has_file(name):
            return ""
        return compute_digest((self.path / name).read_bytes())


def _read_json(path: Path) -> dict[str, object]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _parse_hashes(hashes: object) -> dict[str, str]:
    """Return the entries whose names are inside the directory. Names from disk are untrusted."""
    if not isinstance(hashes, dict):
        return {}
    return {name: str(digest) for name, digest in hashes.items() if _is_relative(name)}


def _is_relative(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts
