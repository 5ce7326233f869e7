"""One file of a bag, MCAP or SQLite, whole or as a crash has left it."""

import logging
import shutil
import sqlite3
import struct
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import lz4.frame
import numpy as np
from rosbags import rosbag2

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SUFFIXES = ".mcap", ".db3", ".zstd"
_MCAP = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = range(3, 7)  # MCAP's record codes
_DECOMPRESSORS = {"zstd": zstd.ZstdDecompressor, "lz4": lz4.frame.LZ4FrameDecompressor}  # these take a part of a frame
_ZSTD = b"\x28\xb5\x2f\xfd"  # no CDR message begins so
_log = logging.getLogger(__name__)

Channel = tuple[str, str]  # a topic and its type
Stored = tuple[Channel, int, bytes]  # with the nanoseconds of its receipt


class Storage(NamedTuple):
    """How many messages each channel holds, and a function that gives those of some topics as they were received."""

    counts: Counter[Channel]
    messages: Callable[[Collection[str]], Iterator[Stored]]


def open_storage(path: Path, stack: ExitStack) -> Storage:
    """It stays open as long as the stack."""
    if path.suffix.lower() == ".zstd":
        plain = Path(stack.enter_context(TemporaryDirectory()), path.stem)
        with zstd.open(path) as source, plain.open("wb") as target, suppress(EOFError):
            shutil.copyfileobj(source, target)
        path = plain
    if path.suffix.lower() == ".db3":
        return _sqlite(path, stack)
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_MCAP), 1))
        return _mcap(path, stack) if file.read() == _MCAP else _unfinished_mcap(path)


def uncompressed(data: bytes) -> bytes:
    """A message, which rosbag2 may have compressed by itself."""
    return zstd.decompress(data) if data.startswith(_ZSTD) else data


def _mcap(path: Path, stack: ExitStack) -> Storage:
    reader = stack.enter_context(rosbag2.Reader(path))

    def messages(topics: Collection[str]) -> Iterator[Stored]:
        if connections := [c for c in reader.connections if c.topic in topics]:
            yield from (((c.topic, c.msgtype), time, bytes(data)) for c, time, data in reader.messages(connections))

    return Storage(sum((Counter({(c.topic, c.msgtype): c.msgcount}) for c in reader.connections), Counter()), messages)


def _unfinished_mcap(path: Path) -> Storage:
    """`rosbags` needs the footer, and MCAP's own reader drops the chunk that is cut, which may be seconds of video."""

    def messages(topics: Collection[str] | None = None) -> Iterator[Stored]:
        kinds, channels = {0: ""}, {}
        with path.open("rb") as file:
            if not _MCAP.startswith(file.read(len(_MCAP))):
                raise ValueError(f"{path.name} is no MCAP file.")
            for code, body in _records(file):
                key, other = struct.unpack_from("<HH", body)
                if code == _SCHEMA:
                    kinds[key] = _text(body, 2)
                elif code == _CHANNEL:
                    channels[key] = _text(body, 4), kinds[other]
                elif topics is None or channels[key][0] in topics:
                    yield channels[key], struct.unpack_from("<Q", body, 6)[0], body[22:]

    counts: Counter[Channel] = Counter()
    try:
        counts.update(channel for channel, _, _ in messages())
    except Exception:  # rubbish after the cut, at which the reading will stop too
        if not counts:
            raise
    _log.warning("%s was never finished. Its %d whole messages are used.", path, counts.total())
    return Storage(counts, messages)


def _records(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """The whole schemas, channels and messages, in chunks too. A power cut may leave zeros after them."""
    while len(head := file.read(9)) == 9 and head[0]:
        code, size = struct.unpack("<BQ", head)
        body = file.read(min(size, 1 << 31))
        if code == _CHUNK and len(body) > 44:
            compression = _text(body, 28)
            data = body[40 + len(compression) :]
            data = _DECOMPRESSORS[compression]().decompress(data) if compression else data
            yield from _records(BytesIO(data))
        elif code in (_SCHEMA, _CHANNEL, _MESSAGE) and len(body) == size:
            yield code, body


def _text(body: bytes, at: int) -> str:
    return body[at + 4 : at + 4 + struct.unpack_from("<I", body, at)[0]].decode()


def _sqlite(path: Path, stack: ExitStack) -> Storage:
    """`rosbags` refuses a file that is cut off, and overlooks the messages that a crash leaves in the -wal file."""
    mode = "mode=ro" if path.with_name(f"{path.name}-wal").exists() else "immutable=1"
    uri = f"{path.absolute().as_uri()}?{mode}"
    database = stack.enter_context(closing(sqlite3.connect(uri, uri=True, check_same_thread=False)))
    database.execute("PRAGMA writable_schema = ON")  # accepts a file that is shorter than its header says
    channels = {key: (topic, kind) for key, topic, kind in database.execute("SELECT id, name, type FROM topics")}

    def whole_rows() -> Iterator[tuple[int, int, int]]:
        try:
            rows = database.execute("SELECT timestamp, id, topic_id FROM messages NOT INDEXED ORDER BY id")
            yield from (row for row in rows if isinstance(row[0], int) and row[2] in channels)  # not on the cut page
        except sqlite3.DatabaseError:
            _log.warning("%s is cut off. What comes before the cut is used.", path)

    rows = np.fromiter(whole_rows(), np.dtype((np.int64, 3)))
    rows = rows[np.argsort(rows[:, 0], kind="stable")]

    def messages(topics: Collection[str]) -> Iterator[Stored]:
        for time, row, key in rows[np.isin(rows[:, 2], [key for key in channels if channels[key][0] in topics])]:
            (data,) = database.execute("SELECT data FROM messages WHERE id = ?", [int(row)]).fetchone()
            yield channels[key], int(time), data

    return Storage(Counter(map(channels.__getitem__, rows[:, 2])), messages)
