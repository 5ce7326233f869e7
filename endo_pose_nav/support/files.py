"""Reading users' text files, and writing results whole or not at all."""

import errno
import os
import re
import signal
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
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


@contextmanager
def staged(folder: Path, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """A scratch folder whose content replaces its namesakes in `folder` once the block has succeeded.

    The `outdated` files go at the same moment. Other files in `folder` are left alone.
    """
    if folder.exists() and not folder.is_dir():
        raise NavError(f"The output {folder} is a file. Name a folder.")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            old.mkdir()
            yield new
            with _uninterrupted():
                for name in outdated:
                    (folder / name).unlink(missing_ok=True)
                for entry in list(new.iterdir()):
                    target = folder / entry.name
                    if entry.is_dir() and target.exists():
                        target.rename(old / entry.name)
                    entry.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise NavError(f"{folder} has no room for the results, and is as it was: {error.strerror}.") from None
        raise
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and termination until the block has ended."""
    caught: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            os.kill(os.getpid(), caught[0])
