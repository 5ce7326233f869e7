"""Finding the scope's round or octagonal field within the video's frame."""

import cv2
import numpy as np

from endo_pose_nav.geometry.poses import Array

_SIZE = 256  # of the thumbnail in which the field is sought
_BRIGHTEST_BLACK = 18  # video levels put black at 16
_MEMORY = 20  # looks
_SEAM = 20, 0.7  # a step of so many levels, along this share of a whole row or column
_EVERY = 10  # frames between looks, once the field is known


class FieldOfViewFinder:
    """The field is the convex hull of the largest region that is usually lit, which leaves out text beside it.

    Tissue shows no straight edge right across the frame, so such a seam parts the field from a panel that touches it.
    """

    def __init__(self) -> None:
        self._frames = self._looks = 0
        self._lit = np.zeros((_SIZE, _SIZE), np.float32)
        self._seams = np.zeros((2, _SIZE - 2))  # of the rows and of the columns
        self._field: Array | None = None

    def update(self, image: Array) -> Array | None:
        """A mask over the whole frame, at a size of its own; None while the video has been black.

        The same object is returned for as long as the field holds.
        """
        self._frames += 1
        return self._field if self._looks >= 3 and self._frames % _EVERY else self.look(image)

    def look(self, image: Array) -> Array | None:
        """The same, taking this frame into account for sure."""
        red, green, blue = cv2.split(cv2.resize(image, (_SIZE, _SIZE)))
        brightness = cv2.blur(cv2.max(cv2.max(red, green), blue), (3, 3))
        lit = brightness > min(np.quantile(brightness[::4, ::4], 0.03), _BRIGHTEST_BLACK) + 10
        if lit.mean() < 0.05:
            return self._field
        self._looks += 1
        self._lit += (lit - self._lit) / min(self._looks, _MEMORY)
        seams = [(cv2.absdiff(x[2:], x[:-2]) > _SEAM[0]).mean(axis=1) for x in (brightness, cv2.transpose(brightness))]
        self._seams += (seams - self._seams) / min(self._looks, _MEMORY)
        rows, columns = np.pad(self._seams < _SEAM[1], ((0, 0), (1, 1)), constant_values=True)
        usual = ((self._lit > 0.4) & rows[:, None] & columns).astype(np.uint8)
        usual = cv2.morphologyEx(usual, cv2.MORPH_OPEN, np.ones((7, 7), np.uint8))
        if outlines := cv2.findContours(usual, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            hull = cv2.convexHull(max(outlines, key=cv2.contourArea))
            field = cv2.erode(cv2.fillConvexPoly(np.zeros_like(usual), hull, 1), np.ones((5, 5), np.uint8)) > 0
            if field.mean() > 0.03 and (self._field is None or (field != self._field).sum() > 0.02 * field.sum()):
                self._field = field
        return self._field
