"""The camera model: which ray each pixel sees. Optical axes: z forward, x right, y down."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from endo_pose_nav.geometry.poses import Array, unit
from endo_pose_nav.support.errors import BadMessageError, NavError

_COEFFICIENTS = {"plumb_bob": (0, 4, 5), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-6)


@dataclass(frozen=True)
class Camera:
    """Intrinsics of the raw image, in pixels, with integer coordinates at pixel centres as in ROS and OpenCV."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not all(map(math.isfinite, numbers)) or min(self.width, self.height, self.fx, self.fy) <= 0:
            raise NavError(
                f"The camera is uncalibrated: size {self.width} x {self.height}, fx {self.fx}, fy {self.fy}. "
                "Calibrate it, or name its calibration in camera.calibration_file."
            )
        if len(self.distortion) not in _COEFFICIENTS.get(self.model, ()):
            raise NavError(
                f"The distortion model {self.model!r} with {len(self.distortion)} coefficients is unknown. "
                "Known: plumb_bob (4 or 5), rational_polynomial (8, 12 or 14), equidistant (4)."
            )

    @classmethod
    def from_matrix(
        cls, matrix: ArrayLike, distortion: ArrayLike | None, size: tuple[int, int], model: str = "plumb_bob"
    ) -> "Camera":
        """From the 3 x 3 camera matrix and the coefficients as OpenCV and CameraInfo have them, and (width, height)."""
        k = np.ravel(matrix).astype(float).tolist()
        if len(k) != 9:
            raise NavError(f"A camera matrix has 3 x 3 numbers, but this one has the shape {np.shape(matrix)}.")
        if k[6] or k[7]:
            raise NavError(
                "The camera matrix has the principal point in its last row, as in MATLAB's transposed layout. "
                "Transpose it, and if it is MATLAB's, take 1 from cx and cy, since MATLAB counts pixels from 1."
            )
        coefficients = () if distortion is None else tuple(np.ravel(distortion).astype(float).tolist())
        return cls(int(size[0]), int(size[1]), k[0], k[4], k[2], k[5], model, coefficients)

    @property
    def matrix(self) -> Array:
        """The 3 x 3 camera matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def rectified(self, projection: ArrayLike = ()) -> "Camera":
        """The camera of the undistorted video: by CameraInfo's 3 x 4 `p` if there is one, else with the same matrix."""
        p = np.ravel(projection).astype(float)
        return Camera.from_matrix(p.reshape(3, 4)[:, :3] if p.any() else self.matrix, None, (self.width, self.height))

    def cropped(self, left: int, top: int, width: int, height: int) -> "Camera":
        """The camera of a part of the image."""
        return replace(self, width=width, height=height, cx=self.cx - left, cy=self.cy - top)

    def resized(self, width: int, height: int) -> "Camera":
        """The camera of the same view at another resolution."""
        x, y = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * x - 0.5, (self.cy + 0.5) * y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, cx=cx, cy=cy)

    def for_image(self, width: int, height: int) -> "Camera":
        """The camera of video that has been scaled since its calibration, and must have kept its shape."""
        if abs(width * self.height / (height * self.width) - 1) > 0.01:
            sizes = f"Its shape is {width} x {height}, but the calibration is for {self.width} x {self.height}."
            raise BadMessageError(sizes)
        return self.resized(width, height)

    def fitted(self, size: int) -> "Camera":
        """The camera of the same view with `size` pixels along its longer side."""
        scale = size / max(self.width, self.height)
        return self.resized(max(2, round(self.width * scale)), max(2, round(self.height * scale)))

    def project(self, points: Array) -> Array:
        """Pixels (n, 2) of points (n, 3) in front of the camera."""
        project = cv2.fisheye.projectPoints if self.model == "equidistant" else cv2.projectPoints
        return project(points[None], np.zeros(3), np.zeros(3), self.matrix, self._coefficients)[0].reshape(-1, 2)

    def rays(self) -> Array:
        """Unit directions (height, width, 3); zero where the distortion has no inverse, as in far corners."""
        pixels = np.indices((self.height, self.width), float)[::-1].reshape(2, -1).T.copy()
        return self.rays_through(pixels).reshape(self.height, self.width, 3)

    def rays_through(self, pixels: Array) -> Array:
        """The same (n, 3) for any pixels (n, 2)."""
        if self.model == "equidistant":
            plane = cv2.fisheye.undistortPoints(pixels[None], self.matrix, self._coefficients)
        else:
            # OpenCV 4 takes the stopping rule under another function name than OpenCV 5.
            undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
            plane = undistort(
                pixels[None], self.matrix, self._coefficients, R=np.eye(3), P=np.eye(3), criteria=_UNTIL_EXACT
            )
        rays = unit(np.column_stack([plane.reshape(-1, 2), np.ones(len(pixels))]))
        rays[~(np.linalg.norm(self.project(rays) - pixels, axis=1) < 0.1)] = 0
        return rays

    @property
    def _coefficients(self) -> Array:
        return np.array(self.distortion or (0.0,) * 4, float)


@dataclass(frozen=True)
class Frame:
    """One raw RGB image, with the camera that took it."""

    stamp: float
    image: Array
    camera: Camera
