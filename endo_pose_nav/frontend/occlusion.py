"""Telling the wall from what lies before it, by colours learnt from the video itself."""

import math

import cv2
import numpy as np

from endo_pose_nav.geometry.poses import Array

_MEMORY = 1.2  # s
_PATIENCE = 2.5  # s: a colour that fills much of the view for longer is taken for the wall's
_STRANGE = 4.0  # standard deviations
_LEAST_SPREAD = 0.022  # of a log colour ratio
OPEN = 0.65  # the share of the field that must show the wall for a frame to confirm a pose
_ALL = 0.85  # with so large a share off the curve, the white balance may have changed
_RETRY = 0.4  # s between frames that are tried whole although much of them is off the curve
_MID_LEVEL = 4.3
_STIFFNESS = np.diag([1e-6, 1e-3, 1e-3])  # of the curve, against a view of one brightness
_HALO = np.ones((3, 3), np.uint8)


class OcclusionMask:
    """The wall's two log colour ratios as a curve over its brightness, and their scatter about it.

    A tool, mucus or a highlight lies off that curve, whatever the tissue's own colour. In grey video nothing does.
    """

    def __init__(self) -> None:
        self._moments = np.zeros((5, 5))  # of the curve's three terms and the two ratios
        self._learnt = self._tried = -math.inf
        self._latest: Array = np.empty((5, 0))  # those five, for each cell of the wall in the latest frame

    def hidden(self, stamp: float, logs: Array, valid: Array) -> Array:
        """Which of the valid cells (n, n) do not show the wall, given their log colours (3, n, n)."""
        half = (len(valid) // 2,) * 2
        red, green, blue = (cv2.resize(channel, half, interpolation=cv2.INTER_AREA) for channel in logs)
        seen = cv2.resize(valid * np.float32(1), half, interpolation=cv2.INTER_AREA) > 0.99
        level = (red + green + blue)[seen] / 3 - _MID_LEVEL
        terms = np.stack([np.ones_like(level), level, level**2, (red - green)[seen], (blue - green)[seen]])
        self._latest = terms[:, :0]
        if len(level) < 20:
            return np.zeros_like(valid)
        if stamp - self._learnt > _PATIENCE:
            self._moments = _of_most(terms)

        off: Array = np.zeros(half, np.uint8)
        off[seen] = _distances(self._moments, terms) > _STRANGE**2
        off = cv2.dilate(off * (cv2.boxFilter(off, -1, (3, 3), normalize=False) >= 4), _HALO)  # a vessel is too thin
        share = off[seen].mean()
        if share > _ALL or (share > 1 - OPEN and stamp - max(self._learnt, self._tried) > _RETRY):
            self._latest, self._tried = terms, stamp
            return np.zeros_like(valid)
        self._latest = terms[:, off[seen] == 0]
        return valid & (cv2.resize(off, valid.shape, interpolation=cv2.INTER_NEAREST) > 0)

    def learn(self, stamp: float) -> None:
        """The latest frame has fitted as well as usual."""
        if stamp == self._tried:
            self._moments = _of_most(self._latest)
        elif self._latest.size:
            self._moments += (_moments(self._latest) - self._moments) * min(stamp - self._learnt, 0.1) / _MEMORY
        self._learnt = stamp


def _of_most(terms: Array) -> Array:
    """The moments of the cells that agree with each other."""
    moments = _moments(terms)
    for _ in range(3):
        distances = _distances(moments, terms)
        moments = _moments(terms[:, distances <= np.quantile(distances, 0.8)])
    return _moments(terms[:, _distances(moments, terms) < 2 * _STRANGE**2])


def _moments(terms: Array) -> Array:
    return (terms @ terms.T).astype(float) / terms.shape[1]


def _distances(moments: Array, terms: Array) -> Array:
    """Squared, in standard deviations."""
    curve = np.linalg.solve(moments[:3, :3] + _STIFFNESS, moments[:3, 3:])
    scatter = moments[3:, 3:] - moments[3:, :3] @ curve + _LEAST_SPREAD**2 * np.eye(2)
    off = terms[3:] - curve.T @ terms[:3]
    return (off * (np.linalg.inv(scatter) @ off)).sum(axis=0)
