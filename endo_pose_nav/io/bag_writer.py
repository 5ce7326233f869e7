"""Writing a rosbag2 recording, on `rosbags`."""

import shutil
from pathlib import Path
from typing import Any, Final

from rosbags import interfaces, rosbag2
from rosbags.typesys.store import Typestore

from endo_pose_nav.io.bags import Record
from endo_pose_nav.io.message_types import standard_types
from endo_pose_nav.support.errors import NavError

_VERSION: Final = 8  # of the metadata; Humble cannot parse 9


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
        self._writer = rosbag2.Writer(path, version=_VERSION, storage_plugin=rosbag2.StoragePlugin.MCAP)
        self._writer.open()

    def write(self, topic: str, received: float, message: Any) -> None:
        """Store a message that was built from `standard_types`."""
        kind = message.__msgtype__
        self.write_record(Record(topic, kind, received, bytes(self._types.serialize_cdr(message, kind))))

    def write_record(self, record: Record) -> None:
        """Store a message that is already serialised."""
        key = record.topic, record.kind
        if key not in self._connections:
            qos = [_offered(latched=record.topic.endswith(("/tf_static", "/settings")))]
            self._connections[key] = self._writer.add_connection(*key, typestore=self._types, offered_qos_profiles=qos)
        self._writer.write(self._connections[key], round(record.received * 1e9), record.data)

    def flush(self) -> int:
        """Hand all that is stored to the system, so that it outlives this process. Returns the file's descriptor."""
        storage: Any = self._writer.storage
        if storage.chunk.msgs:  # by itself `rosbags` writes a chunk only once it holds a megabyte
            storage.close_chunk()
        storage.bio.flush()
        return int(storage.bio.fileno())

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
