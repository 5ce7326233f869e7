"""Frames with no tracker: a folder of images, one image, a video file, or a bag's video."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from endo_pose_nav.config.settings import Config
from endo_pose_nav.frontend.field_of_view import FieldOfViewFinder
from endo_pose_nav.geometry.camera import Camera
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.geometry.window import Window
from endo_pose_nav.io import messages
from endo_pose_nav.io.bags import read_bag
from endo_pose_nav.io.calibration import configured_camera
from endo_pose_nav.io.images import Decoder, refuse_huge
from endo_pose_nav.io.storage import SUFFIXES
from endo_pose_nav.io.topics import video_topics
from endo_pose_nav.support.errors import BadMessageError, NavError, existing, listing
from endo_pose_nav.support.files import in_order

_IMAGES = {".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".pgm", ".tif", ".tiff", ".webp"}
_LOOKS = 40  # frames in which the field is sought
_SMALLEST = 32  # pixels
_log = logging.getLogger(__name__)


class FootageFrame(NamedTuple):
    """One frame, with the window on its field."""

    name: str  # an image's stem, or else the frame's number from zero
    image: Array  # uint8 RGB
    window: Window


class Footage:
    """Images are taken in the order of the numbers in their names."""

    def __init__(self, path: Path, config: Config) -> None:
        self.path, self._config = existing(path, "footage", folder_too=True), config
        self._camera = configured_camera(config)
        entries = [p for p in path.iterdir() if not p.name.startswith(".")] if path.is_dir() else [path]
        self.files = in_order(p for p in entries if p.suffix.lower() in _IMAGES and p.is_file())
        if any(p.suffix.lower() in SUFFIXES for p in entries):
            self.files, self._frames = [], self._from_bag
            with read_bag(path) as bag:
                self.count = bag.count([video_topics(bag, config)["image"]])
        elif self.files:
            self._frames, self.count = self._from_files, len(self.files)
        elif path.is_dir():
            raise NavError(f"The folder {path} holds no images and no bag, only {listing(p.name for p in entries)}.")
        else:
            self._frames, self.count = self._from_video, max(int(self._video().get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def images(self, most: int) -> Iterator[Array]:
        """About so many at most, from all along."""
        every = 1 + self.count // most
        frames = tqdm(self._frames(every), "frames", self.count // every, unit="frame", disable=None, leave=False)
        return (image for _, image in frames)

    def windowed(self, pixels: int) -> Iterator[FootageFrame]:
        """Every frame. Those of one size share a window, whose field is found first from frames all along."""
        finders: dict[tuple[int, ...], FieldOfViewFinder] = defaultdict(FieldOfViewFinder)
        for _, image in self._frames(max(1, self.count // _LOOKS)):
            finders[image.shape].look(image)
        if not finders:
            raise NavError(f"No frame of {self.path} can be read.")
        windows: dict[tuple[int, ...], Window] = {}
        for name, image in tqdm(self._frames(1), "frames", self.count, unit="frame", disable=None, leave=False):
            if image.shape not in windows:
                windows[image.shape] = self._window(image, finders[image.shape].look(image), pixels)
            yield FootageFrame(name, image, windows[image.shape])

    def _window(self, image: Array, field: Array | None, pixels: int) -> Window:
        """With no calibration, the lens is taken to be centred on the field, and to see 90 degrees across it."""
        (height, width), field = image.shape[:2], np.ones((1, 1), bool) if field is None else field
        if min(width, height) < _SMALLEST:
            raise NavError(f"{self.path} has a frame of {width} x {height} pixels; each side needs {_SMALLEST}.")
        if self._camera:
            try:
                return Window(self._camera.for_image(width, height), field, pixels)
            except BadMessageError as error:
                raise NavError(f"A frame of {self.path} does not fit its calibration. {error}") from None
        left, top, across, down = cv2.boundingRect(cv2.resize(field.astype(np.uint8), (width, height)))
        focal, centre = max(across, down) / 2, (left + (across - 1) / 2, top + (down - 1) / 2)
        return Window(Camera(width, height, focal, focal, *centre), field, pixels)

    def _from_files(self, every: int) -> Iterator[tuple[str, Array]]:
        decoder = Decoder(self._config.camera.bits)
        for path in self.files[::every]:
            try:
                yield path.stem, decoder.decode_file(np.fromfile(path, np.uint8), upright=True)
            except BadMessageError as error:
                raise NavError(f"{path} is cut short, or is no image. {error} Mend it, or move it away.") from None

    def _video(self) -> cv2.VideoCapture:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: we say ourselves what is wrong
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        video = cv2.VideoCapture(str(self.path.absolute()), cv2.CAP_FFMPEG)
        if not video.isOpened():
            raise NavError(f"{self.path} is cut short, or is no video, image or bag.")
        refuse_huge(*(int(video.get(side)) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT)))
        return video

    def _from_video(self, every: int) -> Iterator[tuple[str, Array]]:
        video, number = self._video(), 0
        while video.grab():
            if number % every == 0:
                yield f"{number:05}", cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB)
            number += 1
        if every == 1 and number < 0.95 * self.count:
            _log.warning("%s ends after %d frames, but its header promises %d.", self.path, number, self.count)

    def _from_bag(self, every: int) -> Iterator[tuple[str, Array]]:
        with read_bag(self.path) as bag:
            topics, number, decoder = video_topics(bag, self._config), -1, Decoder(self._config.camera.bits)
            for record in bag.records(topics.values()):
                number += record.topic == topics["image"]
                try:
                    if record.topic != topics["image"]:
                        rectified = self._config.video_is_rectified
                        self._camera = self._camera or messages.camera_of(record.message(), rectified=rectified)
                    elif number % every == 0:
                        yield f"{number:05}", decoder.decode(record.message())
                except NavError as error:
                    if every == 1 and record.topic == topics["image"]:
                        _log.warning("Skipped frame %d. %s", number, error)
