"""Image messages to arrays and back, without cv_bridge."""

import re
import warnings
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.support.errors import BadMessageError

NO_STREAMS = (
    "Only single images are read: have the driver publish raw or JPEG images, or decode the stream with "
    "`ros2 run image_transport republish` and record that."
)
_MOST_PIXELS = 8192 * 4320
_HUGE = "The image is over the limit of 35 million pixels, which is 8K video."
_REDUCTIONS = {
    1: cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
}
_STREAM = re.compile(r"h\.?26[456]|hevc|\bav[c1]|vp[89]|ffmpeg|CompressedVideo|theora", re.IGNORECASE)

warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit is lower

# Layout: channels, and OpenCV's conversion to RGB.
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    # OpenCV names a Bayer pattern by its second row and column; ROS by the first.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
_PLANAR = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}  # with half as many rows of colour below
# Encoding: bytes in each channel, and its layout.
_ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{f"{name}{8 * size}": (size, *layout) for size in (1, 2) for name, layout in _LAYOUTS.items()},
    # cv_bridge gives these to a matrix that it is told nothing about, which is in OpenCV's own order.
    **{
        f"{8 * size}uc{_LAYOUTS[name][0]}": (size, *_LAYOUTS[name])
        for size in (1, 2)
        for name in ("mono", "bgr", "bgra")
    },
    **dict.fromkeys(("yuv422", "uyvy"), (1, 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (1, 2, cv2.COLOR_YUV2RGB_YUY2)),
    **{name: (1, 1, conversion) for name, conversion in _PLANAR.items()},
}


class Decoder:
    """The frames of one video, as (height, width, 3) uint8 RGB."""

    def __init__(self, bits: int = 0, enough: float = np.inf) -> None:
        """So many `bits` of a 16-bit sample are in use; with 0, as many as the brightest frame so far has needed.

        A large JPEG may be halved once or twice, as long as `enough` pixels stay along its shorter side.
        """
        self._bits, self._is_told, self._enough = bits or 10, bool(bits), enough

    def decode(self, message: Any) -> Array:
        """An Image or a CompressedImage."""
        data = np.frombuffer(message.data, np.uint8)
        try:
            if hasattr(message, "encoding"):
                return self._in_rgb(*_samples(message, data))
            return self.decode_file(data, _layout_in(message.format))
        except cv2.error as error:
            raise BadMessageError(f"OpenCV cannot decode its {len(data)} bytes: {error.err}.") from None

    def decode_file(self, data: Array, layout: str = "bgr", *, upright: bool = False) -> Array:
        """The bytes of a JPEG, PNG or other image file, which OpenCV has written from a matrix of that layout."""
        fault = BadMessageError(f"Its {len(data)} bytes are no whole JPEG or PNG image.")
        content = data.tobytes()
        is_jpeg = content.startswith(b"\xff\xd8")
        if is_jpeg and content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):
            raise fault  # a JPEG whose last scan has no end, which OpenCV 4 would fill with grey
        try:
            width, height = Image.open(BytesIO(content)).size  # from the header alone
        except Image.DecompressionBombError:
            raise BadMessageError(_HUGE) from None
        except (OSError, ValueError):
            raise fault from None
        refuse_huge(width, height)
        is_mosaic = layout.startswith("bayer")
        cheap = [r for r in _REDUCTIONS if width % r == height % r == 0 and min(width, height) >= r * self._enough]
        flags = _REDUCTIONS[max(cheap, default=1) if is_jpeg and not is_mosaic else 1]
        samples = cv2.imdecode(data, flags | cv2.IMREAD_IGNORE_ORIENTATION * (not upright))
        if samples is None or samples.dtype not in (np.uint8, np.uint16):
            raise fault
        plain = "mono" if samples.ndim == 2 else "rgb" if layout.startswith("rgb") else "bgr"
        return self._in_rgb(samples, _LAYOUTS[layout if is_mosaic and samples.ndim == 2 else plain][1])

    def _in_rgb(self, samples: Array, conversion: int | None) -> Array:
        if samples.dtype == np.uint16:
            if not self._is_told:  # many cameras fill only the lower 10, 12 or 14
                needed = int(samples.max()).bit_length()
                self._bits = max(self._bits, needed + needed % 2)
            samples = cv2.convertScaleAbs(samples, alpha=255 / (2**self._bits - 1))
        return samples if conversion is None else cv2.cvtColor(samples, conversion)


def as_rgb(image: ArrayLike, *, rgb: bool = False) -> Array:
    """A copy of a caller's 8-bit grey, BGR or BGRA image as RGB. With `rgb`, its channels are in that order already."""
    pixels = np.asarray(image)
    channels = 1 if pixels.ndim == 2 else pixels.shape[2] if pixels.ndim == 3 else 0
    if pixels.dtype != np.uint8 or channels not in (1, 3, 4) or not pixels.size:
        raise BadMessageError(
            f"An image is uint8, height by width by 1, 3 or 4, but this one is {pixels.dtype} of shape {pixels.shape}."
        )
    refuse_huge(*pixels.shape[:2])
    conversion = _LAYOUTS["mono" if channels == 1 else f"{'rgb' if rgb else 'bgr'}{'a' * (channels - 3)}"][1]
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def is_stream(name: str) -> bool:
    """Whether a format, an encoding or a message type is that of a codec whose frames build on each other."""
    return bool(_STREAM.search(name))


def refuse_huge(width: int, height: int) -> None:
    """Before any memory is taken for the pixels."""
    if width * height > _MOST_PIXELS:
        raise BadMessageError(_HUGE)


def _layout_in(compressed_format: str) -> str:
    """image_transport writes `SOURCE; CODEC compressed STORED`, and leaves out STORED if it is the source."""
    if is_stream(compressed_format):
        raise BadMessageError(f"Its format, {compressed_format!r}, is a stream such as H.264. {NO_STREAMS}")
    if "compressedDepth" in compressed_format:
        raise BadMessageError(f"Its format, {compressed_format!r}, is depth and no video. Set topics.image.")
    source, _, rest = compressed_format.lower().partition(";")
    _, is_told, stored = rest.partition("compressed")
    encoding = source if "bayer" in source else (stored.strip() or source) * bool(is_told)
    return layout if (layout := encoding.strip().rstrip("0123456789")) in _LAYOUTS else "bgr"


def _samples(message: Any, data: Array) -> tuple[Array, int | None]:
    """A raw image's, and their conversion to RGB."""
    encoding, height, width, step = message.encoding.lower(), message.height, message.width, message.step
    if encoding not in _ENCODINGS:
        known = NO_STREAMS if is_stream(encoding) else f"Known: {', '.join(_ENCODINGS)}."
        raise BadMessageError(f"The encoding {message.encoding!r} is unknown. {known}")
    size, channels, conversion = _ENCODINGS[encoding]
    rows = height * 3 // 2 if encoding in _PLANAR else height
    if rows > height and len(data) == height * step:  # some drivers count both planes in the step
        step = len(data) // rows
    if not height or not 0 < width * channels * size <= step or len(data) < rows * step:
        raise BadMessageError(f"{len(data)} bytes with a step of {step} are no {width} x {height} {message.encoding}.")
    refuse_huge(width, height)
    samples = np.ascontiguousarray(data[: rows * step].reshape(rows, step)[:, : width * channels * size])
    if size == 2:
        samples = samples.view(">u2" if message.is_bigendian else "<u2").astype(np.uint16)
    return samples.reshape(rows, width, channels), conversion


def image_fields(image: Array) -> dict[str, Any]:
    """All fields of an Image but the header and the data, for uint8 RGB or for float32 depth."""
    encoding = "32FC1" if image.dtype == np.float32 else "rgb8"
    height, width = image.shape[:2]
    return {"height": height, "width": width, "encoding": encoding, "is_bigendian": 0, "step": image.nbytes // height}


def to_jpeg(image: Array, quality: int = 88) -> Array:
    """An RGB image as the bytes of a JPEG file."""
    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].ravel()
