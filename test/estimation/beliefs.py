"""Filters, fits and hypotheses made to order, under an evidence model that is plain enough to reckon with."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from endo_pose_nav.config.settings import Config
from endo_pose_nav.estimation.evidence import FEATURES, Evidence, NoiseModel
from endo_pose_nav.estimation.filter import Filter
from endo_pose_nav.estimation.hypotheses import Hypotheses
from endo_pose_nav.estimation.priors import ConstantVelocityPrior, Motion, RollFreeMotion
from endo_pose_nav.estimation.process import ProcessModel
from endo_pose_nav.frontend import agreement
from endo_pose_nav.frontend.fits import Fit
from endo_pose_nav.geometry.poses import DEG, MM, exp, local_coordinates, retract, rigid, six

NOISE = NoiseModel(scale=1, floor_mm=0.05, floor_deg=0.05, bias_share=0.7, bias_length_mm=10, bias_time_s=5)
# A fit's log likelihood ratio and its log odds of being an inlier are both minus its misfit.
EVIDENCE = Evidence(
    lowest=dict.fromkeys(FEATURES, -99.0),
    highest=dict.fromkeys(FEATURES, 99.0),
    found={"misfit": -1},
    followed={"misfit": -1},
    inlier={"misfit": -1},
    obstructed={"1": -40, "strange": 80},
    log_error_mm={"1": math.log(0.2)},
    log_error_deg={"1": math.log(0.3)},
    log_spread={},
    noise=NOISE,
)
GOOD, BAD = -8.0, 8.0  # misfits
CLEAR, OBSTRUCTED = SimpleNamespace(open=1.0, strange=0.0), SimpleNamespace(open=1.0, strange=1.0)  # observations
CONFIG = Config()
MODEL = ProcessModel(CONFIG, NOISE)
SHARP = np.diag(np.append(six(0.2 * MM, 0.5 * DEG), 0.1 * MM) ** -2)
HERE = rigid(exp([0.4, -0.9, 0.3]), [10 * MM, -20 * MM, 30 * MM])
HAND_EYE = rigid(exp([0.2, -0.1, 0.7]), [1 * MM, -0.5 * MM, 4 * MM])
_JITTER = six(0.1 * MM, 0.15 * DEG) ** 2


def step(x=0.0, y=0.0, z=0.0, pitch=0.0, yaw=0.0, roll=0.0):
    """From millimetres and degrees."""
    return np.array([x, y, z, pitch, yaw, roll]) * six(MM, DEG)


OFF = step(1.5, -1, 6, 4, -3, 5)


def tracked(stamp, pose=HERE, velocity=None):
    return Motion(stamp, pose, step() if velocity is None else velocity, _JITTER)


def roll_free(stamp, pose=HERE, velocity=None):
    return RollFreeMotion(stamp, pose, step() if velocity is None else velocity, _JITTER, sensor_from_camera=HAND_EYE)


def untracked(stamp, *_):
    return ConstantVelocityPrior().at(stamp)


def fit_at(pose, information=SHARP, misfit=GOOD, wall=0.0):
    rest = np.array([0.0, 0, 1]), 0.0, np.zeros((1, 7)), 10 * MM, np.zeros(len(agreement.NAMES))
    return Fit(pose, wall, information, np.zeros(7), misfit, 0.2, *rest)


def seen_at(belief, pose, information=SHARP):
    """The filter after a fit there."""
    return belief.update(belief.measurement(fit_at(pose, information)))


def place(motion, offset=OFF, probability=1.0, *, name=(0.0, 0), is_flipped=False, view=CLEAR, **fit):
    """A hypothesis that a search has found at that offset from the prior."""
    prior, blank = Filter.unknown(MODEL, motion, is_flipped=is_flipped), Hypotheses.unknown(CONFIG.estimator, EVIDENCE)
    found = blank.scored((motion.stamp, 0), prior, fit_at(retract(prior.pose, offset), **fit), [], view, math.inf)
    return replace(found, name=name, log_weight=math.log(probability))


def among(*places, none=1e-6, anchor=None):
    """Those places, with what they leave for the unfound one, and that probability of another airway."""
    unfound = max(1 - sum(math.exp(h.log_weight) for h in places), 1e-12)
    return Hypotheses(CONFIG.estimator, EVIDENCE, math.log(none / (1 - none)), math.log(unfound), places, anchor)


def mm_between(a, b):
    return math.dist(a[:3, 3], b[:3, 3]) / MM


def deg_between(a, b):
    return np.linalg.norm(local_coordinates(a, b)[3:]) / DEG


def derivative(function, x, steps):
    """The Jacobian by central differences."""
    return np.column_stack([(function(x + dx) - function(x - dx)) / (2 * dx.sum()) for dx in np.diag(steps)])
