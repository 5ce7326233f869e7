"""Encodings, as the drivers and image_transport send them."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from endo_pose_nav.io.images import Decoder, image_fields, to_jpeg
from endo_pose_nav.support.errors import BadMessageError

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def message(encoding, pixels, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1), ((0, 0), (0, padding)))
    size = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    return SimpleNamespace(encoding=encoding, is_bigendian=pixels.dtype.byteorder == ">", data=rows.ravel(), **size)


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    ("encoding", "pixels"),
    [
        ("rgb8", RGB),
        ("bgr8", RGB[..., ::-1]),
        ("8UC3", RGB[..., ::-1]),
        ("8UC4", RGB[..., [2, 1, 0, 0]]),
        ("rgba8", RGB[..., [0, 1, 2, 0]]),
        ("bgra8", RGB[..., [2, 1, 0, 0]]),
        ("rgb16", (RGB.astype(int) * 257 - (RGB > 0) * 100).astype("<u2")),
        ("rgb16", (RGB.astype(int) * 257 - (RGB > 0) * 100).astype(">u2")),
    ],
)
def test_raw_encodings(encoding, pixels, padding):
    assert (Decoder().decode(message(encoding, pixels, padding)) == RGB).all()


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_patterns(pattern):
    colour = {"r": 200, "g": 100, "b": 30}
    mosaic = np.tile(np.array([colour[c] for c in pattern], np.uint8).reshape(2, 2), (4, 4))
    assert (Decoder().decode(message(f"bayer_{pattern}8", mosaic)) == [200, 100, 30]).all()


@pytest.mark.parametrize("side", [7000, 60000])
def test_an_image_past_the_limit_is_refused_from_its_header(side):
    jpeg = bytearray(to_jpeg(RGB))
    at = jpeg.index(b"\xff\xc0") + 5
    jpeg[at : at + 4] = side.to_bytes(2, "big") * 2
    with pytest.raises(BadMessageError, match="over the limit"):
        Decoder().decode(SimpleNamespace(format="jpeg", data=jpeg))


def test_bad_images_are_named():
    cut = message("rgb8", RGB)
    cut.data = cut.data[:-1]
    jpeg = to_jpeg(cv2.resize(RGB, (200, 200)))
    for bad, text in [
        (cut, "143 bytes"),
        (message("nv24", RGB), "'nv24' is unknown"),
        (SimpleNamespace(format="h264", data=b"\0\0\0\1"), "'h264', is a stream.*image_transport republish"),
        (SimpleNamespace(format="16UC1; compressedDepth png", data=b""), "is depth"),
        (SimpleNamespace(format="jpeg", data=b""), "0 bytes"),
        (SimpleNamespace(format="jpeg", data=jpeg[: len(jpeg) // 2]), "no whole JPEG"),
    ]:
        with pytest.raises(BadMessageError, match=text):
            Decoder().decode(bad)


@pytest.fixture
def bridge():
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    try:
        bridge.cv2_to_imgmsg(RGB, "rgb8")
    except KeyError:
        pytest.skip("this cv_bridge does not work with this OpenCV")
    return bridge


@pytest.mark.parametrize(
    ("encoding", "channels"),
    [("rgb8", 3), ("bgr8", 3), ("rgba8", 4), ("bgra8", 4), ("mono8", 1), ("bayer_rggb8", 1), ("yuv422", 2)],
)
def test_images_read_agree_with_cv_bridge(bridge, encoding, channels):
    image = bridge.cv2_to_imgmsg(RGB[..., [0, 1, 2, 0][:channels]].squeeze().copy(), encoding)
    assert (Decoder().decode(image) == bridge.imgmsg_to_cv2(image, "rgb8")).all()


def test_images_written_agree_with_cv_bridge(bridge):
    for pixels, encoding in ((RGB, "rgb8"), (RGB[..., 0].astype(np.float32), "32FC1")):
        theirs, ours = bridge.cv2_to_imgmsg(pixels, encoding), image_fields(pixels)
        assert ours == {name: getattr(theirs, name) for name in ours}
    compressed = bridge.cv2_to_compressed_imgmsg(RGB, "png")
    assert (Decoder().decode(compressed) == bridge.compressed_imgmsg_to_cv2(compressed)[..., ::-1]).all()


def compressed(form, matrix):
    return SimpleNamespace(format=form, data=cv2.imencode(".jpg" if "jpeg" in form else ".png", matrix)[1].ravel())


COLOUR = np.full((512, 512, 3), [200, 100, 30], np.uint8)
MOSAIC = np.tile(np.array([[100, 200], [30, 100]], np.uint8), (256, 256))


@pytest.mark.parametrize(
    ("form", "matrix"),
    [
        ("png", COLOUR[..., ::-1]),
        ("rgb8; jpeg compressed bgr8", COLOUR[..., ::-1]),
        ("rgb8; jpeg compressed rgb8", COLOUR),
        ("rgba8; png compressed bgra8", COLOUR[..., [2, 1, 0, 0]]),
        ("rgb16; png compressed bgr16", COLOUR[..., ::-1].astype(np.uint16) * 16),
        ("bgr16; png compressed bgr16", COLOUR[..., ::-1].astype(np.uint16) * 257),
        ("bayer_grbg8; png compressed ", MOSAIC),
        ("bayer_grbg8; jpeg compressed ", MOSAIC),
        ("bayer_grbg16; png compressed ", MOSAIC.astype(np.uint16) * 16),
    ],
)
def test_a_compressed_images_format_is_followed(form, matrix):
    image = Decoder(enough=128).decode(compressed(form, matrix))
    assert image.mean(axis=(0, 1)) == pytest.approx([200, 100, 30], abs=2.5)


@pytest.mark.parametrize("send", [lambda x: message("mono16", x), lambda x: compressed("mono16; png compressed ", x)])
def test_a_dark_frame_keeps_the_bit_depth(send):
    def brightness(decoder, levels):
        return [decoder.decode(send(np.full((6, 8), level, np.uint16))).max() for level in levels]

    assert brightness(Decoder(), [3200, 1040, 1008, 160, 3200]) == [199, 65, 63, 10, 199]
    assert brightness(Decoder(bits=12), [160, 3200]) == [10, 199]


@pytest.mark.parametrize(("encoding", "order"), [("nv12", 1), ("NV21", -1)])
@pytest.mark.parametrize("step", [512, 768, 520])
def test_planar_yuv(encoding, order, step):
    luma, colour = np.split(cv2.cvtColor(COLOUR, cv2.COLOR_RGB2YUV_I420), [512])
    planes = np.vstack([luma, colour.reshape(2, -1)[::order].T.reshape(256, 512)])
    sent = message(encoding, planes, 8 * (step == 520))
    sent.height, sent.step = 512, step
    assert np.abs(Decoder().decode(sent).astype(int) - COLOUR).max() <= 2
