"""Bags as rosbag2 leaves them, whole or after a crash."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import mcap.writer
import pytest
import yaml
from helpers import IMAGE
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from endo_pose_nav.config.settings import Config
from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import Record, read_bag
from endo_pose_nav.io.compression import zstd
from endo_pose_nav.io.message_types import standard_types
from endo_pose_nav.io.messages import TF
from endo_pose_nav.io.topics import input_topics
from endo_pose_nav.support.errors import NavError

MCAP, SQLITE = rosbag2.StoragePlugin.MCAP, rosbag2.StoragePlugin.SQLITE3


def records_of(path):
    with read_bag(path) as bag:
        records = list(bag.records(bag.kinds))
        assert bag.count(bag.kinds) >= len(records)
    return [(r.topic, r.kind, round(r.received, 5), r.data) for r in records]


@pytest.fixture(scope="module")
def records(recording):
    return records_of(recording / "bag")


def written(records, folder, plugin, compression=None):
    """The bag's one file."""
    writer, connections = rosbag2.Writer(folder, version=9, storage_plugin=plugin), {}
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        for topic, kind, received, data in records:
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=standard_types())
            writer.write(connections[topic], round(received * 1e9), data)
    return next(path for path in folder.iterdir() if path.suffix != ".yaml")


FORMS = [(MCAP, None), (MCAP, "STORAGE"), (MCAP, "FILE"), (SQLITE, None), (SQLITE, "FILE"), (SQLITE, "MESSAGE")]


@pytest.mark.parametrize(("plugin", "compression"), FORMS)
def test_every_form_gives_the_same_from_its_folder_or_bare(records, tmp_path, plugin, compression):
    file = written(records, tmp_path / "bag", plugin, compression)
    assert records_of(file.parent) == records
    file.with_name("metadata.yaml").unlink()
    assert records_of(file.parent) == records
    (odd := tmp_path / "Fall #1 ä?").mkdir()
    assert records_of(file.rename(odd / file.name)) == records


@pytest.mark.parametrize(("plugin", "compression"), FORMS)
@pytest.mark.parametrize("zeros", [0, 5000])
def test_a_bag_that_is_cut_off_gives_all_that_is_readable(records, tmp_path, caplog, plugin, compression, zeros):
    file = written(records, tmp_path / "bag", plugin, compression)
    content = file.read_bytes()
    file.write_bytes(content[: len(content) * 3 // 4] + bytes(zeros))
    found = records_of(file.parent)
    assert 0.6 * len(records) < len(found) < len(records)
    intact = len(found) - 40 * bool(zeros)  # zeros inside a message are for its decoder to find
    assert found[:intact] == records[:intact]
    assert str(file.name).removesuffix(".zstd") in caplog.text


def test_rubbish_after_the_cut_loses_nothing_before_it(records, tmp_path):
    file = written(records, tmp_path / "bag", MCAP)
    file.write_bytes(file.read_bytes()[:-37] + b"\x05\x30" + bytes(7) + b"\xff" * 48)
    assert records_of(file) == records


@pytest.mark.parametrize("plugin", [MCAP, SQLITE])
def test_a_split_bag_is_read_in_order_and_outlives_an_empty_last_file(records, tmp_path, plugin):
    (folder := tmp_path / "case").mkdir()
    for n in range(12):
        file = written(records[n * 100 : n * 100 + 100], tmp_path / str(n), plugin)
        file.rename(folder / f"case_{n}{file.suffix}")
    (folder / f"case_12{file.suffix}").touch()
    assert records_of(folder) == records
    (folder / f"another_0{file.suffix}").touch()
    with pytest.raises(NavError, match="holds several bags"):
        records_of(folder)


def test_an_old_database_without_types_and_with_a_crashs_journal(records, tmp_path):
    topics = list(dict.fromkeys(record[:2] for record in records))
    (crashed := tmp_path / "crashed").mkdir()
    with closing(sqlite3.connect(tmp_path / "a_0.db3")) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL;"
            "CREATE TABLE topics(id INTEGER PRIMARY KEY, name TEXT, type TEXT, serialization_format TEXT);"
            "CREATE TABLE messages(id INTEGER PRIMARY KEY, topic_id INTEGER, timestamp INTEGER, data BLOB);"
        )
        database.executemany("INSERT INTO topics VALUES (?, ?, ?, 'cdr')", [(n, *t) for n, t in enumerate(topics)])
        rows = [(topics.index(r[:2]), round(r[2] * 1e9), r[3]) for r in records]
        database.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
        database.commit()
        for name in ("a_0.db3", "a_0.db3-wal"):
            shutil.copy(tmp_path / name, crashed)
    assert records_of(crashed) == records


def test_a_crash_while_compressing_leaves_the_plain_file_in_use(records, tmp_path):
    file = written(records, tmp_path / "bag", MCAP)
    file.with_name(f"{file.name}.zstd").write_bytes(zstd.compress(file.read_bytes())[:999])
    file.with_name("metadata.yaml").unlink()
    assert records_of(file.parent) == records


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.mcap.zstd", "a.bag"])
def test_what_is_no_bag_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"#ROSBAG V2.0\n" * 99)
    with pytest.raises(NavError, match=f"{name} is unreadable"):
        records_of(tmp_path / name)


def as_ros1(records, path):
    """With tf's older type, and topics without their slash, as ROS 1's drivers may have them."""
    old, new, connections = get_typestore(Stores.ROS1_NOETIC), standard_types(), {}
    old.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf/msg/tfMessage"))
    with rosbag1.Writer(path) as writer:
        for topic, kind, received, data in records:
            if topic not in connections:
                own = "tf/msg/tfMessage" if kind == TF else kind
                connections[topic] = writer.add_connection(topic.lstrip("/"), own, typestore=old)
            writer.write(connections[topic], round(received * 1e9), new.cdr_to_ros1(data, kind))
    return path


def test_a_ros_1_bag_gives_the_same(records, tmp_path):
    assert records_of(as_ros1(records, tmp_path / "case.bag")) == records_of(tmp_path) == records


@pytest.mark.parametrize("options", [{}, {"use_chunking": False}, {"use_statistics": False}])
def test_channels_of_other_encodings_do_no_harm(records, tmp_path, caplog, options):
    with (tmp_path / "a.mcap").open("wb") as file:
        writer, channels = mcap.writer.Writer(file, **options), {}
        writer.start(profile="")
        for encoding, schema in (("json", "jsonschema"), ("protobuf", "protobuf"), ("x", "")):
            key = writer.register_schema("sensor_msgs/msg/Image", schema, b"\xff") if schema else 0
            writer.add_message(
                writer.register_channel(f"/{encoding}", encoding, key, {"offered_qos_profiles": "?"}), 1, b"{}", 1
            )
        for topic, kind, received, data in records:
            if topic not in channels:
                channels[topic] = writer.register_channel(topic, "cdr", writer.register_schema(kind, "unknown", b""))
            writer.add_message(channels[topic], round(received * 1e9), data, 0)
        writer.finish()
    assert records_of(tmp_path)[3:] == records
    with read_bag(tmp_path) as bag:
        assert (input_topics(bag, Config())["image"], caplog.text) == (IMAGE, "")


def test_a_part_that_cannot_be_unpacked_or_found_is_an_error_and_no_shorter_bag(records, config, tmp_path):
    (folder := tmp_path / "case").mkdir()
    for n, part in enumerate((records[:60], records[60:])):
        written(part, tmp_path / str(n), MCAP, "FILE").rename(folder / f"case_{n}.mcap.zstd")
    code = (
        "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (10**6,) * 2); from endo_pose_nav.cli.main import *; main()"
    )
    words = [sys.executable, "-c", code, "replay", folder, "--airway", config.airway.path, "--out", tmp_path / "out"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n"), "case_1.mcap.zstd" in done.stderr) == (1, 1, True)
    assert "TMPDIR" in done.stderr
    listed = [f"case_{n}.mcap.zstd" for n in range(3)]
    (folder / "metadata.yaml").write_text(yaml.dump({"rosbag2_bagfile_information": {"relative_file_paths": listed}}))
    with pytest.raises(NavError, match=r"case_2\.mcap\.zstd does not exist"):
        records_of(folder)


def test_our_bags_have_the_metadata_that_humble_parses(short):
    metadata = yaml.safe_load((short / "bag" / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    assert metadata["version"] == 8
    for topic in metadata["topics_with_message_count"]:  # a string of YAML, with numbers for the policies
        assert yaml.safe_load(topic["topic_metadata"]["offered_qos_profiles"])[0]["reliability"] == 1


def test_a_flushed_bag_is_whole_before_it_is_closed(records, tmp_path):
    with closing(BagWriter(tmp_path / "bag")) as writer:
        for record in records[:20]:
            writer.write_record(Record(*record))
        writer.flush(), writer.flush()
        assert records_of(tmp_path / "bag") == records[:20]
    assert records_of(tmp_path / "bag") == records[:20]


@pytest.mark.parametrize("kind", ["foxglove_msgs/msg/CompressedVideo", "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"])
def test_a_video_stream_is_refused_by_name(tmp_path, kind):
    with (tmp_path / "a.mcap").open("wb") as file:
        (writer := mcap.writer.Writer(file)).start()
        writer.add_message(writer.register_channel("/scope", "cdr", writer.register_schema(kind, "", b"")), 1, b"", 1)
        writer.finish()
    with read_bag(tmp_path) as bag, pytest.raises(NavError, match=rf"/scope \({kind}\) .* H\.264.*republish"):
        input_topics(bag, Config())
