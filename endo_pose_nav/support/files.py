"""Reading users' text files, and writing a file whole or not at all."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from endo_pose_nav.support.errors import NavError, existing


def read_text(path: Path, what: str) -> str:
    """A text file's content, with an error that names `what` it was meant to be."""
    try:
        return existing(path, what).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise NavError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from None


def in_order(paths: Iterable[Path]) -> list[Path]:
    """By name, with 2 before 10."""
    return sorted(paths, key=lambda p: [int(x) if n % 2 else x for n, x in enumerate(re.split(r"([0-9]+)", p.name))])


def cache_folder(*parts: str) -> Path:
    """Ours in the user's cache, made if it can be. Only they may read it, since it holds patients' anatomy."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "endo_pose_nav")
    with suppress(OSError):
        root.mkdir(0o700, parents=True, exist_ok=True)
        root.joinpath(*parts).mkdir(exist_ok=True)
    return root.joinpath(*parts)


def replace_file(path: Path, content: bytes) -> None:
    """Write a file so that a kill or a power cut leaves either the old one or the new one."""
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.unfinished")
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
