"""Image messages to arrays and back, without cv_bridge."""

from typing import Any

import cv2
import numpy as np

from endo_pose_nav.errors import BadMessageError
from endo_pose_nav.geometry.poses import Array

REDUCTIONS = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}

# Encoding: channels, bytes in each, and OpenCV's conversion to RGB.
_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{
        f"{name}{8 * size}": (channels, size, conversion)
        for size in (1, 2)
        for name, channels, conversion in (
            ("rgb", 3, None),
            ("bgr", 3, cv2.COLOR_BGR2RGB),
            ("rgba", 4, cv2.COLOR_RGBA2RGB),
            ("bgra", 4, cv2.COLOR_BGRA2RGB),
            ("mono", 1, cv2.COLOR_GRAY2RGB),
            # OpenCV names a Bayer pattern by its second row and column; ROS by the first.
            ("bayer_rggb", 1, cv2.COLOR_BayerBG2RGB),
            ("bayer_bggr", 1, cv2.COLOR_BayerRG2RGB),
            ("bayer_gbrg", 1, cv2.COLOR_BayerGR2RGB),
            ("bayer_grbg", 1, cv2.COLOR_BayerGB2RGB),
        )
    },
    **dict.fromkeys(("yuv422", "uyvy"), (2, 1, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, 1, cv2.COLOR_YUV2RGB_YUY2)),
}


def decode_image(message: Any, reduction: int = 1) -> Array:
    """An Image or a CompressedImage as (height, width, 3) uint8 RGB.

    A compressed one is made smaller by `reduction`, one of REDUCTIONS, which JPEG does at a fraction of the cost.
    """
    data = np.frombuffer(message.data, np.uint8)
    try:
        return _raw(message, data) if hasattr(message, "encoding") else from_jpeg(data, reduction)
    except cv2.error as error:
        raise BadMessageError(f"OpenCV cannot decode its {len(data)} bytes: {error.err}.") from None


def from_jpeg(data: Array, reduction: int = 1) -> Array:
    """The bytes of a JPEG or PNG file as an RGB image."""
    image = cv2.imdecode(data, REDUCTIONS[reduction] | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise BadMessageError(f"Its {len(data)} bytes are no whole JPEG or PNG image.")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def _raw(message: Any, data: Array) -> Array:
    if message.encoding not in _ENCODINGS:
        raise BadMessageError(f"The encoding {message.encoding!r} is unknown. Known: {', '.join(_ENCODINGS)}.")
    channels, size, conversion = _ENCODINGS[message.encoding]
    height, width, step = message.height, message.width, message.step
    if not height or not 0 < width * channels * size <= step or len(data) < height * step:
        raise BadMessageError(f"{len(data)} bytes with a step of {step} are no {width} x {height} {message.encoding}.")
    samples = data[: height * step].reshape(height, step)[:, : width * channels * size]
    if size == 2:
        samples = cv2.convertScaleAbs(
            samples.copy().view(">u2" if message.is_bigendian else "<u2").astype(np.uint16), alpha=255 / 65535
        )
    image = np.ascontiguousarray(samples).reshape(height, width, channels)
    return image if conversion is None else cv2.cvtColor(image, conversion)


def image_fields(image: Array) -> dict[str, Any]:
    """All fields of an Image but the header and the data, for uint8 RGB or for float32 depth."""
    encoding = "32FC1" if image.dtype == np.float32 else "rgb8"
    height, width = image.shape[:2]
    return {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": image.nbytes // height}


def to_jpeg(image: Array, quality: int = 88) -> Array:
    """An RGB image as the bytes of a JPEG file."""
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].ravel()
