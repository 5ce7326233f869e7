"""Image messages to arrays and back, without cv_bridge."""

import warnings
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.errors import BadMessageError

_MOST_PIXELS = 8192 * 4320
_HUGE = "The image is over the limit of 35 million pixels, which is 8K video."
_REDUCTIONS = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}

warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit is lower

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


def decode_image(message: Any, enough: float = np.inf) -> Array:
    """An Image or a CompressedImage as (height, width, 3) uint8 RGB.

    A large one may be halved once or twice, as long as `enough` pixels stay along its shorter side.
    """
    data = np.frombuffer(message.data, np.uint8)
    try:
        return _raw(message, data) if hasattr(message, "encoding") else from_jpeg(data, enough)
    except cv2.error as error:
        raise BadMessageError(f"OpenCV cannot decode its {len(data)} bytes: {error.err}.") from None


def as_rgb(image: ArrayLike, *, rgb: bool = False) -> Array:
    """A copy of a caller's 8-bit grey, BGR or BGRA image as RGB. With `rgb`, its channels are in that order already."""
    pixels = np.asarray(image)
    channels = 1 if pixels.ndim == 2 else pixels.shape[2] if pixels.ndim == 3 else 0
    if pixels.dtype != np.uint8 or channels not in (1, 3, 4) or not pixels.size:
        raise BadMessageError(
            f"An image is uint8, height by width by 1, 3 or 4, but this one is {pixels.dtype} of shape {pixels.shape}."
        )
    refuse_huge(*pixels.shape[:2])
    conversion = _ENCODINGS["mono8" if channels == 1 else f"{'rgb' if rgb else 'bgr'}{'a' * (channels - 3)}8"][2]
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def from_jpeg(data: Array, enough: float = np.inf, *, upright: bool = False) -> Array:
    """The bytes of a JPEG, PNG or other image file as RGB. JPEG halves an image at a fraction of the cost."""
    fault = BadMessageError(f"Its {len(data)} bytes are no whole JPEG or PNG image.")
    content = data.tobytes()
    if content.startswith(b"\xff\xd8") and content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):
        raise fault  # a JPEG whose last scan has no end, which OpenCV 4 would fill with grey
    try:
        width, height = Image.open(BytesIO(content)).size  # from the header alone
    except Image.DecompressionBombError:
        raise BadMessageError(_HUGE) from None
    except (OSError, ValueError):
        raise fault from None
    refuse_huge(width, height)
    reduction = max(
        r for r in _REDUCTIONS if r == 1 or (width % r == height % r == 0 and min(width, height) >= r * enough)
    )
    image = cv2.imdecode(data, _REDUCTIONS[reduction] | cv2.IMREAD_IGNORE_ORIENTATION * (not upright))
    if image is None:
        raise fault
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)


def refuse_huge(width: int, height: int) -> None:
    """Before any memory is taken for the pixels."""
    if width * height > _MOST_PIXELS:
        raise BadMessageError(_HUGE)


def _raw(message: Any, data: Array) -> Array:
    if message.encoding not in _ENCODINGS:
        raise BadMessageError(f"The encoding {message.encoding!r} is unknown. Known: {', '.join(_ENCODINGS)}.")
    channels, size, conversion = _ENCODINGS[message.encoding]
    height, width, step = message.height, message.width, message.step
    if not height or not 0 < width * channels * size <= step or len(data) < height * step:
        raise BadMessageError(f"{len(data)} bytes with a step of {step} are no {width} x {height} {message.encoding}.")
    refuse_huge(width, height)
    samples = data[: height * step].reshape(height, step)[:, : width * channels * size]
    if size == 2:
        samples = samples.copy().view(">u2" if message.is_bigendian else "<u2").astype(np.uint16, copy=False)
        bits = max(int(samples.max()).bit_length(), 10)  # many cameras fill only the lower 10 or 12
        samples = cv2.convertScaleAbs(samples, alpha=255 / (2 ** (bits + bits % 2) - 1))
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
