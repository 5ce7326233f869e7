"""Depth and attention as RGB pictures."""

import cv2
import numpy as np

from endo_pose_nav.geometry.poses import Array


def coloured_depth(depth: Array) -> Array:
    """From yellow for the nearest to dark blue for the farthest, in equal ratios. Black where it is NaN."""
    known, logs = np.isfinite(depth), np.log(depth)
    near, far = np.quantile(logs[known][:: 1 + known.size // 20_000], [0.005, 0.995]) if known.any() else (0, 1)
    return _coloured(np.nan_to_num((far - logs) / max(far - near, 0.5)), cv2.COLORMAP_PLASMA) * known[..., None]


def coloured_attention(pictures: Array, masks: Array) -> Array:
    """Pictures side by side, tinted from blue for the least attention to red for the most."""
    picture, mask = np.hstack(list(pictures)), np.hstack(list(masks))
    inside = picture[..., 0] > 0
    least, most = np.quantile(mask[inside], [0.01, 0.99])
    tint = _coloured((mask - least) / max(most - least, 1e-3), cv2.COLORMAP_TURBO)
    grey = cv2.cvtColor(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return cv2.addWeighted(grey, 0.6, tint, 0.4, 0) * inside[..., None]


def _coloured(shares: Array, colours: int) -> Array:
    return cv2.cvtColor(cv2.applyColorMap((255 * shares.clip(0, 1)).astype(np.uint8), colours), cv2.COLOR_BGR2RGB)
