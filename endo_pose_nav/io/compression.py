"""Decompressing the parts of a bag, within limits: a few kilobytes can stand for gigabytes."""

import sys
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from tempfile import gettempdir

import lz4.frame

from endo_pose_nav.support.errors import NO_ROOM, NavError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_LARGEST = 300_000_000  # bytes in a message or a chunk; the largest image that we read has 283 million
_PIECE = 1 << 24  # bytes
_MOST_GROWTH = 2000  # of a whole file; even video that is all black shrinks less, for its headers
_DECOMPRESSORS = {"zstd": zstd.ZstdDecompressor, "lz4": lz4.frame.LZ4FrameDecompressor}  # these take a part of a frame
_ZSTD = b"\x28\xb5\x2f\xfd"  # no CDR message begins so


def refuse_large(size: int, path: Path) -> None:
    """For a message or a chunk."""
    if size > _LARGEST:
        raise NavError(f"The bag {path} holds a message or a chunk that expands past the limit of 300 MB.")


def decompressed(data: bytes, method: str, path: Path) -> bytes:
    """As much as can be read of a chunk or a message."""
    if not method:
        return data
    decompressor, plain = _DECOMPRESSORS[method](), BytesIO()
    plain.write(decompressor.decompress(data, _PIECE))
    while not (decompressor.eof or decompressor.needs_input):
        plain.write(decompressor.decompress(b"", _PIECE))
        refuse_large(plain.tell(), path)
    return plain.getvalue()


def plain_message(data: bytes, path: Path) -> bytes:
    """A message, which rosbag2 may have compressed by itself."""
    return decompressed(data, "zstd", path) if data.startswith(_ZSTD) else data


def unpack(packed: Path, plain: Path) -> None:
    """Write as much as can be read of a .zstd file into a temporary one."""
    most = _LARGEST + _MOST_GROWTH * packed.stat().st_size
    try:
        with zstd.open(packed) as source, plain.open("wb") as target, suppress(EOFError):
            while block := source.read1(1 << 20):
                target.write(block)
                if target.tell() > most:
                    raise NavError(f"The bag {packed} expands past the limit of {_MOST_GROWTH} times its size.")
    except OSError as error:
        if error.errno not in NO_ROOM:
            raise
        raise NavError(
            f"{gettempdir()} has no room to unpack {packed}: {error.strerror}. Name another folder in TMPDIR."
        ) from None
