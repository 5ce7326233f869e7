"""Reading recordings of ROS 2 and ROS 1."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.serde import SerdeError

from endo_pose_nav.io.compression import plain_message
from endo_pose_nav.io.message_types import standard_types
from endo_pose_nav.io.storage import SUFFIXES, Storage, open_storage
from endo_pose_nav.support.errors import BadMessageError, NavError, existing, listing, one_line
from endo_pose_nav.support.files import in_order, read_text
from endo_pose_nav.support.yaml_text import parse_yaml

# A limit, a full or failing disk, a file that is absent: to go on would pass off a part of the bag as all of it.
_NO_DAMAGE = NavError, OSError, MemoryError
_log = logging.getLogger(__name__)


class Record(NamedTuple):
    """One stored message."""

    topic: str
    kind: str  # such as sensor_msgs/msg/Image
    received: float  # s, on the recorder's clock
    data: bytes

    def message(self) -> Any:
        """The message, with the same attributes as rclpy's."""
        try:
            return standard_types().deserialize_cdr(self.data, self.kind)
        except (SerdeError, ValueError, IndexError) as error:
            raise BadMessageError(f"It is not a whole {self.kind}: {one_line(error)}") from None


class Bag:
    """An open recording."""

    def __init__(self, path: Path, parts: list[Storage]) -> None:
        self.path, self._parts = path, parts
        self._counts = sum((part.counts for part in parts), Counter())
        self.kinds = {channel.topic: channel.kind for channel in self._counts}  # by topic
        self._said = {""}
        self._firsts: dict[str, Record | None] = {}

    def count(self, topics: Collection[str]) -> int:
        """How many messages those topics hold."""
        return sum(count for channel, count in self._counts.items() if channel.topic in topics)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of those topics, in the order in which they were received."""
        for part in self._parts:
            try:
                for channel, nanoseconds, stored in part.messages(topics):
                    data = channel.in_cdr(plain_message(stored, self.path))
                    yield Record(channel.topic, channel.kind, nanoseconds / 1e9, data)
            except _NO_DAMAGE:
                raise
            except Exception as error:  # a damaged file fails in the decompressor, in SQLite or in the parser
                self.warn(f"A file of {self.path} is damaged, and is read only up to there: {one_line(error)}")

    def first(self, topic: str) -> Record | None:
        """The topic's first message, which is read only once."""
        if topic not in self._firsts:
            self._firsts[topic] = next(self.records([topic]), None)
        return self._firsts[topic]

    def warn(self, text: str) -> None:
        """Once, however often the bag is read."""
        if text not in self._said:
            self._said.add(text)
            _log.warning(text)


@contextmanager
def read_bag(path: Path | Bag) -> Iterator[Bag]:
    """Open a bag's folder, or one of its files. A bag that is open already stays so."""
    if isinstance(path, Bag):
        yield path
        return
    files = _files_in(path) if existing(path, "bag", folder_too=True).is_dir() else [path]
    with ExitStack() as stack:
        parts, faults = [], []
        for file in files:
            try:
                parts.append(open_storage(existing(file, "bag's file"), stack))
            except _NO_DAMAGE:
                raise
            except Exception as error:  # as in `records`
                faults.append(f"The bag {file} is unreadable: {one_line(error)}")
        if not parts:
            raise NavError(faults[0])
        bag = Bag(path, parts)
        for fault in faults:
            bag.warn(f"{fault} Its other files are used.")
        yield bag


def _files_in(folder: Path) -> list[Path]:
    """rosbag2 writes metadata.yaml last, so a crash leaves none. The files' numbers give their order all the same."""
    with suppress(NavError, KeyError, TypeError):
        metadata = parse_yaml(read_text(folder / "metadata.yaml", "metadata"), "")["rosbag2_bagfile_information"]
        if listed := [folder / Path(name).name for name in metadata["relative_file_paths"]]:
            return listed
    found = in_order(p for p in folder.iterdir() if p.suffix.lower() in SUFFIXES and not p.name.startswith("."))
    found = [file for file in found if file.with_suffix("") not in found]  # not a copy that was being compressed
    if not found:
        raise NavError(
            f"{folder} is no bag: it has no .mcap, .db3 or .bag file, but {listing(p.name for p in folder.iterdir())}."
        )
    if len({re.sub(r"_\d+\.(mcap|db3|bag)(\.zstd)?$", "", file.name) for file in found}) > 1:
        raise NavError(f"{folder} holds several bags: {listing(file.name for file in found)}. Name one.")
    return found
