"""Telling the wall from what lies before it, by colours learnt from the video itself."""

import math

import cv2
import numpy as np

from endo_pose_nav.config.parameters import VideoParameters
from endo_pose_nav.geometry.poses import Array

_ALL = 0.85  # with so large a share off the curve, the white balance may have changed
_MID_LEVEL = 4.3  # of the log brightness, about which the curve is expanded
_STIFFNESS = np.diag([1e-6, 1e-3, 1e-3])  # of the curve, against a view of one brightness
_HALO = np.ones((3, 3), np.uint8)


class OcclusionMask:
    """The wall's two log colour ratios as a curve over its brightness, and their scatter about it.

    A tool, mucus or a highlight lies off that curve, whatever the tissue's own colour. In grey video nothing does.
    """

    def __init__(self, parameters: VideoParameters) -> None:
        self._parameters = parameters
        self._moments = np.zeros((5, 5))  # of the curve's three terms and the two ratios
        self._learnt = self._tried = -math.inf
        self.strange = 0.0  # the share of the latest frame that lay off the curve
        self._latest: Array = np.empty((5, 0))  # those five, for each cell of the wall in the latest frame

    def hidden(self, stamp: float, logs: Array, valid: Array) -> Array:
        """Which of the valid cells (n, n) do not show the wall, given their log colours (3, n, n)."""
        half, p = (len(valid) // 2,) * 2, self._parameters
        red, green, blue = (cv2.resize(channel, half, interpolation=cv2.INTER_AREA) for channel in logs)
        seen = cv2.resize(valid * np.float32(1), half, interpolation=cv2.INTER_AREA) > 0.99
        level = (red + green + blue)[seen] / 3 - _MID_LEVEL
        terms = np.stack([np.ones_like(level), level, level**2, (red - green)[seen], (blue - green)[seen]])
        self._latest = terms[:, :0]
        if len(level) < 20:
            return np.zeros_like(valid)
        if stamp - self._learnt > 2 * p.memory_s:  # a colour that fills the view for so long is taken for the wall's
            self._moments = self._of_most(terms)

        off: Array = np.zeros(half, np.uint8)
        off[seen] = self._distances(self._moments, terms) > p.colour_sigmas**2
        off = cv2.dilate(off * (cv2.boxFilter(off, -1, (3, 3), normalize=False) >= 4), _HALO)  # a vessel is too thin
        self.strange = share = float(off[seen].mean())
        if share > _ALL or (share > 1 - p.least_open and stamp - max(self._learnt, self._tried) > p.memory_s / 3):
            self._latest, self._tried = terms, stamp  # if the frame fits as a whole, these are the wall's new colours
            return np.zeros_like(valid)
        self._latest = terms[:, off[seen] == 0]
        return valid & (cv2.resize(off, valid.shape, interpolation=cv2.INTER_NEAREST) > 0)

    def learn(self, stamp: float) -> None:
        """Take the latest frame's colours for the wall's, since it has fitted well."""
        if stamp == self._tried:
            self._moments = self._of_most(self._latest)
        elif self._latest.size:
            share = min((stamp - self._learnt) / self._parameters.memory_s, 0.1)
            self._moments += (_moments(self._latest) - self._moments) * share
        self._learnt = stamp

    def _of_most(self, terms: Array) -> Array:
        """The moments of the cells that agree with each other."""
        moments = _moments(terms)
        for _ in range(3):
            distances = self._distances(moments, terms)
            moments = _moments(terms[:, distances <= np.quantile(distances, 0.8)])
        return _moments(terms[:, self._distances(moments, terms) < 2 * self._parameters.colour_sigmas**2])

    def _distances(self, moments: Array, terms: Array) -> Array:
        """Each cell's squared Mahalanobis distance from the curve."""
        curve = np.linalg.solve(moments[:3, :3] + _STIFFNESS, moments[:3, 3:])
        scatter = moments[3:, 3:] - moments[3:, :3] @ curve + self._parameters.least_colour_spread**2 * np.eye(2)
        off = terms[3:] - curve.T @ terms[:3]
        return (off * (np.linalg.inv(scatter) @ off)).sum(axis=0)


def _moments(terms: Array) -> Array:
    return (terms @ terms.T).astype(float) / terms.shape[1]
