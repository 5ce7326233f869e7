"""Small files that stand for gigabytes, and a machine on which nothing can be written."""

import gzip
import json
import os
import subprocess
import sys
from contextlib import closing

import nibabel
import pytest
from helpers import IMAGE

from endo_pose_nav.io.bag_writer import BagWriter
from endo_pose_nav.io.bags import Record, read_bag
from endo_pose_nav.io.compression import zstd
from endo_pose_nav.support.errors import NavError
from endo_pose_nav.support.yaml_text import parse_yaml

ALIASES = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(10))
MERGES = "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(10))
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(2000))
# Runs a command, and prints its peak memory in kilobytes.
MEASURED = """
import atexit, re
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
from endo_pose_nav.cli.main import main
main()
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ALIASES, "aliases expand"),
        (MERGES, "aliases expand"),
        ("[" * 2000 + "]" * 2000, "nested over"),
        ("".join(" " * n + "a:\n" for n in range(900)), "nested over"),
        (CHAIN, "nested over"),
        ("a: &a {b: *a}", "refers to itself"),
        ("a: !!bool maybe", "not valid YAML"),
        ("a: " + "b" * 10**6, "the limit for YAML"),
    ],
    ids=range(8),
)
def test_yaml_within_limits(text, message):
    with pytest.raises(NavError, match=message):
        parse_yaml(text, "a.yaml")


def test_ordinary_aliases_and_merges_work():
    assert parse_yaml("a: &a {x: 1}\nb: {<<: *a, y: *a}", "")["b"] == {"x": 1, "y": {"x": 1}}


def zeros_in_zstd(head, gigabytes):
    """One frame, of blocks that each repeat a byte 128 thousand times."""
    raw = (len(head) << 3).to_bytes(3, "little") + head
    runs = ((1 << 20 | 2).to_bytes(3, "little") + b"\0") * (8192 * gigabytes)
    return b"\x28\xb5\x2f\xfd\x00\x58" + raw + runs + b"\x01\0\0"


def nifti_header():
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 1500)), header.set_data_dtype("i2"), header.set_data_offset(352)
    return gzip.compress(header.binaryblock + bytes(999))


FCSV = "# columns = id,x,y,z,label\n1,1,2,3,"
FILES = {
    "a.nrrd": b"NRRD0004\ntype: short\nendian: little\ndimension: 3\nsizes: 1024 1024 1500\nencoding: gzip\n\n\x1f\x8b",
    "a.mha": b"NDims = 3\nDimSize = 1024 1024 1500\nElementType = MET_SHORT\nElementDataFile = LOCAL\n12",
    "a.nii.gz": nifti_header(),
    "a.fcsv": FCSV.encode() + b"x" * 200_000,
    "a.json": json.dumps({"markups": [{"controlPoints": [{"label": "x" * 200_000, "position": [1, 2, 3]}]}]}).encode(),
    "a.yaml": ALIASES.encode(),
    "a.mcap.zstd": zeros_in_zstd(b"\x89MCAP0\r\n", 4),
    "bag": None,
}


@pytest.mark.parametrize("name", FILES)
def test_a_small_file_gets_one_line_within_a_gigabyte(short, config, tmp_path, name):
    path, airway = tmp_path / name, ["--airway", config.airway.path]
    if FILES[name]:
        path.write_bytes(FILES[name])
    else:
        with read_bag(short / "bag") as bag, closing(BagWriter(path)) as copy:
            for record in bag.records(bag.kinds):
                copy.write_record(Record(*record[:3], zeros_in_zstd(b"\0", 4)) if record.topic == IMAGE else record)
    words = {
        **dict.fromkeys(("a.fcsv", "a.json"), ("plan", *airway, "--landmarks", path)),
        **dict.fromkeys(("a.mcap.zstd", "bag"), ("replay", path, *airway)),
        "a.yaml": ("plan", "--config", path),
    }.get(name, ("plan", "--airway", path))
    command = [sys.executable, "-c", MEASURED, *words, "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, len(done.stderr.splitlines()), len(done.stderr) < 500) == (1, 1, True), done.stderr[-999:]
    assert any(cause in done.stderr for cause in ("limit", "cut off", "aliases expand"))
    assert int(done.stdout.split()[-1]) < 1e6


def test_the_test_frames_are_zstd():
    assert zstd.ZstdDecompressor().decompress(zeros_in_zstd(b"ab", 1), 5) == b"ab\0\0\0"


def test_loops_compile_where_nothing_can_be_written(tmp_path):
    """Files stand in the way of both of Numba's folders, since permissions do not bind root."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "kernel.py").write_text("from endo_pose_nav.support.jit import loop\n@loop\ndef f(x): return 2 * x")
    home = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(tmp_path / "kernel.py"))
    words = [sys.executable, "-c", "from kernel import f; print(f(2))"]
    assert subprocess.check_output(words, cwd=tmp_path, env=os.environ | home, text=True) == "4\n"
