"""Draws in posteriordb's JSON layout: a list of chains, each `{name: values}`."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from mcparity.core.columns.source import DrawSource, join_chains
from mcparity.core.errors import InputError, format_names
from mcparity.core.limits import MAX_FILE_BYTES
from mcparity.core.text_files import decode_text
from mcparity.io.draws.sampler_columns import find_statistics

type JsonChain = dict[str, list[float | None]]

_EXPECTED_LAYOUT = 'Save a list of chains, as in [{"mu": [0.1, 0.2]}, {"mu": [0.3, 0.4]}], or CSV.'


def read_json_draws(text: str, file_name: str) -> DrawSource:
    """Parse the chains in `text`. Indices count from 1, and null is NaN.

    Parameters
    ----------
    text
        The JSON document.
    file_name
        The name of the returned source.
    """
    try:
        chains = msgspec.json.decode(text, type=list[JsonChain])
    except msgspec.DecodeError as error:
        raise InputError(
            f"{file_name} is not JSON in posteriordb's layout ({error}). {_EXPECTED_LAYOUT}"
        ) from None
    if not any(chains):
        return DrawSource(file_name, {})
    sources = []
    for number, chain in enumerate(chains, 1):
        if unmatched_names := sorted(chain.keys() ^ chains[0].keys()):
            raise InputError(
                f"{file_name}: only one of chains 1 and {number} has "
                f"{format_names(unmatched_names)}. Save the same names for every chain."
            )
        if len(set(map(len, chain.values()))) > 1:
            raise InputError(
                f"{file_name}: the lists of chain {number} differ in length. "
                "Save one value per draw under every name."
            )
        columns = {name: np.array([values], np.float64) for name, values in chain.items()}
        sources.append(DrawSource(file_name, columns, index_base=1))
    return replace(join_chains(sources), name=file_name, statistics=find_statistics(chains[0]))


def read_zipped_draws(path: Path) -> DrawSource:
    """Read the one JSON file in a zip archive, as posteriordb distributes it.

    Parameters
    ----------
    path
        The archive.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = [
                member
                for member in archive.infolist()
                if member.filename.lower().endswith(".json")
                and not member.filename.startswith("__MACOSX/")
            ]
            if len(members) != 1:
                raise InputError(
                    f"{path.name} holds {len(members)} JSON files, and not one. "
                    "Unpack it, and name the file of draws."
                )
            if members[0].file_size > MAX_FILE_BYTES:
                raise InputError(
                    f"{path.name} unpacks to over {MAX_FILE_BYTES // 10**6} MB. Thin the draws."
                )
            content = archive.read(members[0])
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
        raise InputError(
            f"{path.name} is not a readable zip archive ({error}). Save it again."
        ) from None
    return read_json_draws(decode_text(content, path.name), path.name)
