"""Reading and writing rosbag2 recordings, on `rosbags`."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rosbags import interfaces, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from endo_pose_nav.errors import BadMessageError, NavError, existing, listing, one_line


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

    def __init__(self, path: Path, reader: rosbag2.Reader) -> None:
        self.path = path
        self._reader = reader
        self.kinds = {c.topic: c.msgtype for c in reader.connections if c.msgcount}

    def count(self, topics: Collection[str]) -> int:
        """How many messages those topics hold."""
        return sum(c.msgcount for c in self._reader.connections if c.topic in topics)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of those topics, in the order in which they were received."""
        if connections := [c for c in self._reader.connections if c.topic in topics]:
            with _readable(self.path):
                for connection, nanoseconds, data in self._reader.messages(connections):
                    yield Record(connection.topic, connection.msgtype, nanoseconds / 1e9, bytes(data))


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged file fails in the decompressor, in SQLite or in the parser
        raise NavError(f"The bag {path} is unreadable: {one_line(error)}") from error


@contextmanager
def read_bag(path: Path) -> Iterator[Bag]:
    """Open a bag's folder, or one .mcap or .db3 file."""
    if existing(path, "bag", folder_too=True).is_dir() and not (path / "metadata.yaml").exists():
        raise NavError(f"{path} is no bag: it has no metadata.yaml, but {listing(p.name for p in path.iterdir())}.")
    with _readable(path):
        reader = rosbag2.Reader(path)
        reader.open()
    try:
        yield Bag(path, reader)
    finally:
        reader.close()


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
