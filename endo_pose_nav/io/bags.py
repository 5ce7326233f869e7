"""Reading and writing rosbag2 recordings, on `rosbags`."""

import logging
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import interfaces, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from endo_pose_nav.io.storage import SUFFIXES, Storage, open_storage, uncompressed
from endo_pose_nav.support.errors import BadMessageError, NavError, existing, listing, one_line
from endo_pose_nav.support.files import in_order, read_text
from endo_pose_nav.support.yaml_text import parse_yaml

_log = logging.getLogger(__name__)


@cache
def standard_types() -> Typestore:
    """ROS 2's own message types. Those that we read are the same in every distribution."""
    return get_typestore(Stores.ROS2_JAZZY)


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
        except (SerdeError, ValueError) as error:
            raise BadMessageError(f"It is not a whole {self.kind}: {one_line(error)}") from None


class Bag:
    """An open recording."""

    def __init__(self, path: Path, parts: list[Storage]) -> None:
        self.path, self._parts = path, parts
        self._counts = sum((part.counts for part in parts), Counter())
        self.kinds = dict(self._counts.keys())  # by topic
        self._said = {""}

    def count(self, topics: Collection[str]) -> int:
        """How many messages those topics hold."""
        return sum(count for (topic, _), count in self._counts.items() if topic in topics)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of those topics, in the order in which they were received."""
        for part in self._parts:
            try:
                for (topic, kind), nanoseconds, data in part.messages(topics):
                    yield Record(topic, kind, nanoseconds / 1e9, uncompressed(data))
            except Exception as error:  # a damaged file fails in the decompressor, in SQLite or in the parser
                self.warn(f"A file of {self.path} is damaged, and is read only up to there: {one_line(error)}")

    def warn(self, text: str) -> None:
        """Once, however often the bag is read."""
        if text not in self._said:
            self._said.add(text)
            _log.warning(text)


@contextmanager
def read_bag(path: Path) -> Iterator[Bag]:
    """Open a bag's folder, or one of its files."""
    files = _files_in(path) if existing(path, "bag", folder_too=True).is_dir() else [path]
    with ExitStack() as stack:
        parts, faults = [], []
        for file in files:
            try:
                parts.append(open_storage(file, stack))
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
            f"{folder} is no bag: it has no .mcap or .db3 file, but {listing(p.name for p in folder.iterdir())}."
        )
    if len({re.sub(r"_\d+\.(mcap|db3)(\.zstd)?$", "", file.name) for file in found}) > 1:
        raise NavError(f"{folder} holds several bags: {listing(file.name for file in found)}. Name one.")
    return found


def refuse_existing_bag(path: Path) -> None:
    """A recording cannot be made again, so none is ever replaced."""
    if path.exists():
        raise NavError(f"{path} exists, and a bag is never overwritten. Name a new folder.")


class BagWriter:
    """Writes a new MCAP bag."""

    def __init__(self, path: Path, types: Typestore | None = None) -> None:
        refuse_existing_bag(path)
        self._types = types or standard_types()
        self._connections: dict[tuple[str, str], interfaces.Connection] = {}
        self._writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP)
        self._writer.open()

    def write(self, topic: str, received: float, message: Any) -> None:
        """Store a message that was built from `standard_types`."""
        kind = message.__msgtype__
        self.write_record(Record(topic, kind, received, bytes(self._types.serialize_cdr(message, kind))))

    def write_record(self, record: Record) -> None:
        """Store a message that is already serialised."""
        key = record.topic, record.kind
        if key not in self._connections:
            qos = [_offered(latched=record.topic == "/tf_static")]
            self._connections[key] = self._writer.add_connection(*key, typestore=self._types, offered_qos_profiles=qos)
        self._writer.write(self._connections[key], round(record.received * 1e9), record.data)

    def close(self) -> None:
        """Write the index and the metadata. An empty bag would only block its name, so none is left."""
        self._writer.close()
        if not self._connections:
            shutil.rmtree(self._writer.path)


def _offered(*, latched: bool) -> interfaces.Qos:
    """The QoS with which `ros2 bag play` will publish a topic."""
    unlimited = interfaces.QosTime(9223372036, 854775807)
    return interfaces.Qos(
        history=interfaces.QosHistory.KEEP_LAST,
        depth=10,
        reliability=interfaces.QosReliability.RELIABLE,
        durability=interfaces.QosDurability.TRANSIENT_LOCAL if latched else interfaces.QosDurability.VOLATILE,
        deadline=unlimited,
        lifespan=unlimited,
        liveliness=interfaces.QosLiveliness.AUTOMATIC,
        liveliness_lease_duration=unlimited,
        avoid_ros_namespace_conventions=False,
    )
