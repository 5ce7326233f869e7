"""Writing a folder of results whole or not at all, and never over what someone else wrote."""

import json
import os
import shutil
import signal
import tempfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from endo_pose_nav.support.errors import NO_ROOM, NavError, listing
from endo_pose_nav.support.files import replace_file
from endo_pose_nav.support.process import ending_signals

MANIFEST = ".endo_pose_nav.json"  # the checksum of each file that we wrote into its folder


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Unless those files are absent, or are still as we wrote them. Call it before slow work."""
    if folder.exists() and not folder.is_dir():
        raise NavError(f"The output {folder} is a file. Name a folder.")
    written, names = _manifest(folder), list(names)
    foreign = {name for name in names if os.path.lexists(folder / name) and not _is_ours(folder, name, written)}
    for inner in {name.rpartition("/")[0] for name in names} - {"", *(name.rpartition("/")[0] for name in written)}:
        if os.path.lexists(path := folder / inner) and (not path.is_dir() or any(path.iterdir())):
            foreign.add(inner)  # such as a real recording, into which ours must not be mixed
    if foreign:
        raise NavError(
            f"{folder} holds {listing(foreign)}, which this version did not write or which has changed since, and "
            "would be replaced. Name another folder, or move that away."
        )


@contextmanager
def staged(folder: Path, names: Iterable[str] = (), outdated: Collection[str] = ()) -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once the block has succeeded.

    `names` are those that are known beforehand, so that a refusal need not wait. Earlier results of ours that match the
    `outdated` patterns go at the same moment. All else in `folder` is left alone.
    """
    refuse_foreign(folder, names)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as scratch:
            yield Path(scratch)
            _move_in(Path(scratch), folder, outdated)
    except OSError as error:
        if error.errno in NO_ROOM:
            raise NavError(f"{folder} has no room for the results, and is as it was: {error.strerror}.") from None
        raise
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _move_in(scratch: Path, folder: Path, outdated: Collection[str]) -> None:
    new = {str(path.relative_to(scratch)): _checksum(path) for path in sorted(scratch.rglob("*")) if path.is_file()}
    refuse_foreign(folder, new)
    written = _manifest(folder)
    matching = {str(path.relative_to(folder)) for pattern in outdated for path in folder.glob(pattern)}
    gone = {name for name in matching - new.keys() if _is_ours(folder, name, written)}
    kept = {name: checksum for name, checksum in written.items() if name not in gone}
    with _uninterrupted():
        replace_file(folder / MANIFEST, json.dumps(kept | new, indent=0).encode())  # first, since it may find no room
        for name in gone:
            (folder / name).unlink()
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(scratch / name, folder / name)


def _manifest(folder: Path) -> dict[str, str]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / MANIFEST).read_bytes()))
    return {}


def _is_ours(folder: Path, name: str, written: dict[str, str]) -> bool:
    return name in written and (folder / name).is_file() and _checksum(folder / name) == written[name]


def _checksum(path: Path) -> str:
    """It need only notice an edit, and must keep up with gigabytes of video."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            crc = zlib.crc32(block, crc)
        return f"{file.tell()} {crc:08x}"


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and termination until the block has ended."""
    caught: list[int] = []
    handlers = {n: signal.signal(n, lambda number, _: caught.append(number)) for n in ending_signals()}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            os.kill(os.getpid(), caught[0])
