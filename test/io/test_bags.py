"""Bags as rosbag2 leaves them, whole or after a crash."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from rosbags import rosbag2

from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.compression import zstd
from endo_pose_nav.io.message_types import standard_types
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
