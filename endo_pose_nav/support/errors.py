"""The errors that users can cause and mend. Each is shown as one line; anything else is a bug and shows a traceback."""

import errno
from collections.abc import Iterable
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # a full disk, a quota, or a limit on the size of a file


class NavError(Exception):
    """A problem with the user's input. The message names the cause and the way out."""


class BadMessageError(NavError):
    """One message of a stream is unusable. The stream goes on without it."""


def one_line(error: BaseException) -> str:
    """An error's message without line breaks."""
    return clipped(" ".join(str(error).split()), 2000) or type(error).__name__


def clipped(text: str, most: int) -> str:
    """Without its middle, if it is too long. A message's cause and its way out stand at its ends."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"


def listing(names: Iterable[str], most: int = 12) -> str:
    """What was found in place of the thing wanted, short enough for one line."""
    found = [clipped(name, 160) for name in sorted(set(names))]
    return (", ".join(found[:most]) or "nothing") + (f" and {len(found) - most} more" if len(found) > most else "")


def existing(path: Path, what: str, *, folder_too: bool = False) -> Path:
    """The path, or an error that says what is there instead."""
    if path.is_file() or (folder_too and path.is_dir()):
        return path
    if path.is_dir():
        raise NavError(
            f"The {what} {path} is a folder, not a file; it holds {listing(p.name for p in path.iterdir())}."
        )
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    raise NavError(f"The {what} {path} does not exist; {folder} holds {listing(p.name for p in folder.iterdir())}.")
