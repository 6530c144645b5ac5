"""Which files of a folder make its table."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from probserve.errors import InvalidInput
from probserve.formats.signatures import HEAD_LENGTH, FileKind, kind_of

_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}


def is_parquet(path: Path) -> bool:
    """A folder may hold one table in many files. A pipe is left unread."""
    if path.is_dir():
        return any(map(is_parquet, files_in(path)))
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return kind_of(file.read(HEAD_LENGTH)) is FileKind.PARQUET


def files_in(path: Path, seen: set[Path] | None = None) -> Iterator[Path]:
    """Those that writers do not hide, each once, whatever links lead to it. A file has itself."""
    seen = set() if seen is None else seen
    if (real := path.resolve()) in seen:
        return
    seen.add(real)
    if not path.is_dir():
        yield path
        return
    names = (each.name for each in path.iterdir())
    for name in sorted(filter(_is_shown, names), key=_in_number_order):
        yield from files_in(path / name, seen)


def _is_shown(name: str) -> bool:
    return not name.startswith((".", "_")) or (name[0] == "_" and "=" in name)


def _in_number_order(name: str) -> list[str | int]:
    """So that part.10 follows part.9."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


def refuse_transaction_logs(folders: Collection[Path]) -> None:
    for log, kind in _LOGS.items():
        if any((folder / log).is_dir() for folder in folders):
            raise InvalidInput(
                f"The folder holds a {kind} table, whose files may hold deleted rows. "
                "Read it with that library, and give the frame."
            )
