"""One file of a bag, MCAP, SQLite or ROS 1's, whole or as a crash has left it."""

import logging
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, NamedTuple

import numpy as np
from mcap.reader import SeekingReader
from rosbags import rosbag1

from endo_pose_nav.io.compression import decompressed, refuse_large, unpack
from endo_pose_nav.io.message_types import cdr_from_ros1, kind_from_ros1

SUFFIXES = ".mcap", ".db3", ".zstd", ".bag"
_MCAP = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = range(3, 7)  # MCAP's record codes
_log = logging.getLogger(__name__)


class Channel(NamedTuple):
    """A topic and its type, as ROS 2 names them."""

    topic: str
    kind: str
    is_ros1: bool = False

    @classmethod
    def of(cls, topic: str, kind: str, encoding: str) -> "Channel":
        """One in an encoding other than ROS's gets a type that no input has."""
        if encoding == "ros1":
            return cls("/" + topic.lstrip("/"), kind_from_ros1(kind), is_ros1=True)
        return cls(topic, kind if encoding == "cdr" else f"{kind} as {encoding}".strip())

    def in_cdr(self, data: bytes) -> bytes:
        """One of its messages."""
        return cdr_from_ros1(data, self.kind) if self.is_ros1 else data


Stored = tuple[Channel, int, bytes]  # with the nanoseconds of its receipt


class Storage(NamedTuple):
    """How many messages each channel holds, and a function that gives those of some topics as they were received."""

    counts: Counter[Channel]
    messages: Callable[[Collection[str]], Iterator[Stored]]


def open_storage(path: Path, stack: ExitStack) -> Storage:
    """It stays open as long as the stack."""
    if path.suffix.lower() == ".zstd":
        plain = Path(stack.enter_context(TemporaryDirectory()), path.stem)
        unpack(path, plain)
        path = plain
    return {".db3": _sqlite, ".bag": _ros1}.get(path.suffix.lower(), _mcap)(path, stack)


def _ros1(path: Path, stack: ExitStack) -> Storage:
    reader, counts = stack.enter_context(rosbag1.Reader(path)), Counter[Channel]()
    channels = {c.id: Channel.of(c.topic, c.msgtype, "ros1") for c in reader.connections}
    for connection in reader.connections:
        counts[channels[connection.id]] += connection.msgcount

    def messages(topics: Collection[str]) -> Iterator[Stored]:
        if connections := [c for c in reader.connections if channels[c.id].topic in topics]:
            yield from ((channels[c.id], time, data) for c, time, data in reader.messages(connections))

    return Storage(counts, messages)


def _mcap(path: Path, stack: ExitStack) -> Storage:
    file = stack.enter_context(path.open("rb"))
    file.seek(max(path.stat().st_size - len(_MCAP), 1))
    if file.read() != _MCAP:
        storage = _unindexed_mcap(path)
        _log.warning("%s was never finished. Its %d whole messages are used.", path, storage.counts.total())
        return storage
    file.seek(0)
    summary = (reader := SeekingReader(file)).get_summary()
    if not (summary and summary.chunk_indexes and summary.statistics and summary.channels and summary.schemas):
        return _unindexed_mcap(path)
    refuse_large(max(chunk.uncompressed_size for chunk in summary.chunk_indexes), path)
    kinds, stored, counts = {key: s.name for key, s in summary.schemas.items()}, summary.channels, Counter[Channel]()
    channels = {key: Channel.of(c.topic, kinds.get(c.schema_id, ""), c.message_encoding) for key, c in stored.items()}
    for key, count in summary.statistics.channel_message_counts.items():
        counts[channels[key]] += count

    def messages(topics: Collection[str]) -> Iterator[Stored]:
        if names := [stored[key].topic for key, channel in channels.items() if channel.topic in topics]:
            yield from ((channels[m.channel_id], m.log_time, m.data) for _, _, m in reader.iter_messages(names))

    return Storage(counts, messages) if counts else _unindexed_mcap(path)


def _unindexed_mcap(path: Path) -> Storage:
    """MCAP's own reader drops the chunk that is cut, which may be seconds of video."""

    def messages(topics: Collection[str] | None = None) -> Iterator[Stored]:
        kinds, channels = {0: ""}, {}
        with path.open("rb") as file:
            if not _MCAP.startswith(file.read(len(_MCAP))):
                raise ValueError(f"{path.name} is no MCAP file.")
            for code, body in _records(file, path):
                key, other = struct.unpack_from("<HH", body)
                if code == _SCHEMA:
                    kinds[key] = _text(body, 2)
                elif code == _CHANNEL:
                    topic = _text(body, 4)
                    channels[key] = Channel.of(topic, kinds[other], _text(body, 8 + len(topic.encode())))
                elif topics is None or channels[key].topic in topics:
                    yield channels[key], struct.unpack_from("<Q", body, 6)[0], body[22:]

    counts: Counter[Channel] = Counter()
    try:
        counts.update(channel for channel, _, _ in messages())
    except Exception:  # rubbish after the cut, at which the reading will stop too
        if not counts:
            raise
    return Storage(counts, messages)


def _records(file: BinaryIO, path: Path) -> Iterator[tuple[int, bytes]]:
    """The whole schemas, channels and messages, in chunks too. A power cut may leave zeros after them."""
    while len(head := file.read(9)) == 9 and head[0]:
        code, size = struct.unpack("<BQ", head)
        body = file.read(min(size, 1 << 31))
        if code == _CHUNK and len(body) > 44:
            compression = _text(body, 28)
            yield from _records(BytesIO(decompressed(body[40 + len(compression) :], compression, path)), path)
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
    channels = {key: Channel(topic, kind) for key, topic, kind in database.execute("SELECT id, name, type FROM topics")}

    def whole_rows() -> Iterator[tuple[int, int, int]]:
        try:
            rows = database.execute("SELECT timestamp, id, topic_id FROM messages NOT INDEXED ORDER BY id")
            yield from (row for row in rows if isinstance(row[0], int) and row[2] in channels)  # not on the cut page
        except sqlite3.DatabaseError:
            _log.warning("%s is cut off. What comes before the cut is used.", path)

    rows = np.fromiter(whole_rows(), np.dtype((np.int64, 3)))
    rows = rows[np.argsort(rows[:, 0], kind="stable")]

    def messages(topics: Collection[str]) -> Iterator[Stored]:
        for time, row, key in rows[np.isin(rows[:, 2], [key for key in channels if channels[key].topic in topics])]:
            (data,) = database.execute("SELECT data FROM messages WHERE id = ?", [int(row)]).fetchone()
            yield channels[key], int(time), data

    return Storage(Counter(map(channels.__getitem__, rows[:, 2])), messages)
