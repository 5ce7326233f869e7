"""The estimator's hand-set parameters, under `estimator.*`. A name ends in its unit, unless it is a plain ratio.

The shipped evidence model was fitted with these values. Spreads and drifts are standard deviations for each axis.
"""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt

from endo_pose_nav.config.group import Group
from endo_pose_nav.geometry.poses import DEG, MM, Array, six

Share = Annotated[float, Field(gt=0, lt=1)]


class MotionParameters(Group):
    """How a scope moves, and how its tracker is read."""

    smoothing_s: PositiveFloat = 0.05  # the window over which the tracker's noise is averaged
    jitter_gain: PositiveFloat = 2.2  # how much worse a smoothed sample is than white noise would make it
    speed_mm_s: PositiveFloat = 15.0  # the spread of the velocity, and the fastest that a scope goes sideways
    speed_deg_s: PositiveFloat = 40.0
    burst: PositiveFloat = 3.7  # a scope may advance and turn this many times faster; any more is a jump
    velocity_memory_s: PositiveFloat = 0.6
    settling_s: PositiveFloat = 0.3  # what is briefer than this is noise, and no travel or change of the correction

    @property
    def speed(self) -> Array:
        """Both speeds, as a step (6,) for each second."""
        return six(self.speed_mm_s * MM, self.speed_deg_s * DEG)


class CorrectionParameters(Group):
    """How the correction changes. A drift is a random walk's, after one second or one millimetre of travel."""

    drift_mm: PositiveFloat = 0.05
    drift_deg: PositiveFloat = 0.23
    slope: PositiveFloat = 0.06  # the spread of the shift's change for each millimetre along the airway
    slope_length_mm: PositiveFloat = 30.0  # the travel over which the slope changes
    least_deformation: PositiveFloat = 0.12  # the range of the learnt factor on the variances above
    most_deformation: PositiveFloat = 4.0
    wall_mm: PositiveFloat = 0.2  # the spread of the wall's offset about airway.wall_offset_mm


class BreathingParameters(Group):
    """The breath. The drifts are after one second."""

    rate_per_min: PositiveFloat = 15.0
    rate_spread_per_min: PositiveFloat = 3.8
    fastest_per_min: PositiveFloat = 33.0  # the slowest is as many times slower than rate_per_min
    memory_s: PositiveFloat = 30.0
    depth_mm: PositiveFloat = 1.5  # along the body, until it has been learnt
    sideways: PositiveFloat = 0.5  # the depth across the body, as a share of that
    second_harmonic: PositiveFloat = 0.4  # its size, as a share of the first's
    phase_drift_rad: PositiveFloat = 0.28
    shape_drift: PositiveFloat = 0.17  # as a share of the breath's size
    onset_mm: PositiveFloat = 0.022  # the drift that lets a breath begin where there was none


class LagParameters(Group):
    """The lag between the video's and the tracker's stamps, about tracker.lag_s."""

    spread_s: PositiveFloat = 0.04
    most_s: PositiveFloat = 0.2
    memory_s: PositiveFloat = 120.0


class AlignerParameters(Group):
    """Dense alignment."""

    samples: PositiveFloat = 300.0  # the independent samples that the fine grid is worth
    depth_weight: PositiveFloat = 0.2  # of network depth beside the shading
    outlier_scale: PositiveFloat = 1.5  # of the Cauchy weights, in mean residuals
    wall_roughness_mm: PositiveFloat = 1.0  # residuals that so misplaced a wall would change count for less
    wall_margin_mm: PositiveFloat = 0.4  # the nearest that a lens gets to the wall
    overshoot: PositiveFloat = 1.3  # robust weights and the rays' aliasing make every step too short
    reach_mm: PositiveFloat = 3.5  # the longest step, and so the spacing of a search's starts and of distinct places
    reach_deg: PositiveFloat = 8.0
    probe: Share = 0.12  # the step along the weakest direction, as a share of the distance to the wall
    probe_samples: PositiveFloat = 40.0  # the independent samples that a difference in log misfit is worth
    frame_noise: PositiveFloat = 0.7  # the variance added to each followed fit's, as a share of it
    aliasing: Share = 0.01  # by which the rays' aliasing alone changes the unexplained share of a picture's detail


class SearchParameters(Group):
    """The relocalizer."""

    starts: PositiveInt = 28
    interval_s: PositiveFloat = 3.0  # between searches while the pose is confirmed
    doubt_interval_s: PositiveFloat = 0.35  # and while it is not
    latency_s: PositiveFloat = 0.15  # from the frame that is searched to the one that takes the result
    detection: Share = 0.9  # the probability that the first search finds the right place, if there is one
    redetection: Share = 0.4  # and that a later one does, where those before have failed


class HypothesisParameters(Group):
    """The hypotheses and their weights."""

    most: PositiveInt = 3
    same_mm: PositiveFloat = 1.2  # two poses nearer than this are one answer
    same_deg: PositiveFloat = 4.0
    view_mm: PositiveFloat = 2.0  # the travel after which a frame counts as fresh evidence
    view_s: PositiveFloat = 0.7  # and the time
    wrong_prior: Share = 0.05  # the probability that the video shows no place in this airway
    hazard_per_s: Share = 0.015  # the rate at which all that is known of the place ceases to hold
    least_inlier: Share = 0.6  # the probability from which a fit confirms its place
    airway_views: PositiveFloat = 0.25  # what a view is worth for the airway as a whole, beside its worth for a place
    risk: Share = 0.03  # the probability of the alternatives that the bound may leave out

    @property
    def same(self) -> Array:
        """The step (6,) within which two poses are one answer."""
        return six(self.same_mm * MM, self.same_deg * DEG)


class VideoParameters(Group):
    """The occlusion mask, and the checks on the picture. Contrasts are in log brightness."""

    colour_sigmas: PositiveFloat = 4.0  # a colour further from the wall's is masked
    least_colour_spread: PositiveFloat = 0.022
    memory_s: PositiveFloat = 1.5  # of the wall's colours, and of how well the frames usually fit
    least_open: Share = 0.65  # of the field, which must show the wall
    least_contrast: PositiveFloat = 0.04  # a simulated airway shows 0.07 to 0.45
    still_contrast: PositiveFloat = 0.01  # two pictures that differ by less are the same


class EstimatorParameters(Group):
    """All of them."""

    evidence: str = ""  # a file from `fit-evidence`, in place of the shipped one
    motion: MotionParameters = MotionParameters()
    correction: CorrectionParameters = CorrectionParameters()
    breathing: BreathingParameters = BreathingParameters()
    lag: LagParameters = LagParameters()
    aligner: AlignerParameters = AlignerParameters()
    search: SearchParameters = SearchParameters()
    hypotheses: HypothesisParameters = HypothesisParameters()
    video: VideoParameters = VideoParameters()
