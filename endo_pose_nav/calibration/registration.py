"""Finding `ct_from_tracker` from a segment of a procedure: the path proposes, and the video chooses and polishes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.tree import tree_of
from endo_pose_nav.calibration.history import Segment
from endo_pose_nav.calibration.path_fit import path_fits
from endo_pose_nav.calibration.point_fit import best_fits, placed
from endo_pose_nav.calibration.video_fit import Keyframe, by_shading, followed, judged, keyframes
from endo_pose_nav.config.settings import Config
from endo_pose_nav.geometry.poses import MM, Array
from endo_pose_nav.support.errors import NavError

_CANDIDATES, _FINALISTS, _TRIED = 24, 6, 3
_FIRST_KEYFRAMES, _KEYFRAMES = 4, 10
_CONFIRMED = 0.35  # the least share of frames
_STANDS_OUT = 1.45  # times the mismatch, which is negative, of a wrong place
_HINT = "Check that the airway is this patient's, the hand-eye transform, camera.mirrored and camera.quarter_turns."
_ARM = 8 * MM  # at which the camera's axes count as points; they settle the turn about a nearly straight path

Progress = Callable[[Any, str], Iterable[Any]]


class Registration(NamedTuple):
    """One that the video has confirmed."""

    ct_from_tracker: Array
    share: float  # of the frames that did
    residual: float  # root mean square between the registered tracker and the video: breathing and change of shape

    def __str__(self) -> str:
        return (
            f"The video confirms the registration in {self.share:.0%} of the frames. The registered tracker is "
            f"{self.residual / MM:.1f} mm (root mean square) from where the video puts the camera."
        )


def register(
    scene: Scene, config: Config, segment: Segment, guesses: Sequence[Array] = (), progress: Progress = lambda x, _: x
) -> Registration:
    """With guesses, the video only chooses among them and polishes."""
    if not config.tracker.measures_roll:
        raise NavError("Registering by the video needs a sensor that measures its roll. Register by landmarks.")
    candidates = np.array(guesses) if guesses else path_fits(tree_of(scene), segment, _CANDIDATES)
    navigator = by_shading(scene, config)
    if len(seen := keyframes(navigator, segment, segment.frames(_KEYFRAMES))) < 3:
        raise NavError(
            "Too few frames show the airway and have a tracker pose at their stamp to confirm a registration."
        )
    if len(guesses) > 1:
        candidates = candidates[np.argsort([judged(guess, seen, config)[0].mean() for guess in guesses])]
    elif not guesses:
        few = seen[:: -max(len(seen) // _FIRST_KEYFRAMES, 1)]
        candidates, mismatches = _ranked(config, few, progress(candidates, "places"))
        candidates, finals = _ranked(config, seen, progress(candidates[:_FINALISTS], "finalists"))
        # Among so many places, some lucky one passes for a while even in another patient's airway.
        candidates = candidates[finals < _STANDS_OUT * np.quantile(mismatches, 0.75)]
        if not len(candidates):
            raise NavError(f"The video confirms no fit of the path: none matches it much better than the rest. {_HINT}")

    best = 0.0
    for candidate in progress(candidates[:_TRIED], "following"):
        run = followed(navigator, candidate, segment)
        if len(run.poses) >= 10 and run.share < 2 * _CONFIRMED:  # from a rough start it finds only a part
            run = max(run, followed(navigator, _fitted(run.tracked, run.poses), segment), key=lambda r: r.share)
        if run.share >= _CONFIRMED:
            ct_from_tracker = _fitted(run.tracked, run.poses)
            left = placed(ct_from_tracker, run.tracked[:, :3, 3]) - run.poses[:, :3, 3]
            return Registration(ct_from_tracker, run.share, float(np.sqrt(np.square(left).sum(axis=1).mean())))
        best = max(best, run.share)
    what = "no registration near this one" if guesses else "no fit of the path"
    raise NavError(
        f"The video confirms {what}: at best in {best:.0%} of the frames, where {_CONFIRMED:.0%} are needed. {_HINT}"
    )


def _ranked(config: Config, seen: list[Keyframe], candidates: Iterable[Array]) -> tuple[Array, Array]:
    """Best first, each moved to where the frames that fit well put it; and their mean mismatches."""
    scores, moved, tracked = [], [], np.array([keyframe.tracked for keyframe in seen])
    for candidate in candidates:
        mismatches, poses = judged(candidate, seen, config)
        scores.append(mismatches.mean())
        moved.append(_fitted(tracked, poses, np.exp(-8 * mismatches), candidate))
    return np.array(moved)[np.argsort(scores)], np.sort(scores)


def _fitted(tracked: Array, poses: Array, weights: Array | None = None, near: Array | None = None) -> Array:
    """The robust rigid fit of the tracker's poses to the video's, starting from `near` if that is given."""
    arms = np.vstack([np.zeros(3), _ARM * np.eye(3)])
    sources, targets = (placed(x, arms).reshape(-1, 3) for x in (tracked, poses))
    weights = np.repeat(np.ones(len(poses)) if weights is None else weights, len(arms))
    fit = best_fits(sources, targets, weights) if near is None else near
    for _ in range(4):
        squares = np.square(placed(fit, sources) - targets).sum(axis=1)
        fit = best_fits(sources, targets, weights / (1 + squares / (10 * MM) ** 2))
    return fit
