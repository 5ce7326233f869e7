"""report.html: the paths in the airway, the correction over time, and real beside virtual views."""

from collections import Counter
from typing import Any, Generic, TypeVar

import cv2
import numpy as np

from endo_pose_nav.airway.renderer import Renderer
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.airway.tree import tree_of
from endo_pose_nav.config.settings import Config
from endo_pose_nav.frontend.field_of_view import FieldOfViewFinder
from endo_pose_nav.frontend.networks import NetworkFrontend
from endo_pose_nav.geometry.camera import Camera, Frame
from endo_pose_nav.geometry.poses import Array
from endo_pose_nav.guidance.guide import Guide
from endo_pose_nav.guidance.overlay import marked
from endo_pose_nav.integrity.estimate import Estimate, State
from endo_pose_nav.networks.inference import Inference
from endo_pose_nav.reports import pages
from endo_pose_nav.reports.airway_chart import airway_chart
from endo_pose_nav.reports.pictures import coloured_attention, coloured_depth

_VIEW_SIZE = 256
_STATES = [State.LOST, State.COASTING, State.TRACKING]
_Item = TypeVar("_Item")


class EvenSample(Generic[_Item]):
    """An evenly spaced part of a stream of any length, in bounded memory."""

    def __init__(self, most: int) -> None:
        self.items: list[_Item] = []
        self.stride = 1
        self._most, self._seen = most, 0

    def wants_next(self) -> bool:
        """Count one item of the stream, and say whether to append it to `items`."""
        if len(self.items) >= self._most and self._seen % (2 * self.stride) == 0:
            self.items, self.stride = self.items[::2], self.stride * 2
        self._seen += 1
        return (self._seen - 1) % self.stride == 0


class Report:
    """Collects what the page shows while a run goes by."""

    def __init__(self, scene: Scene, wall: Scene, config: Config, inference: Inference | None) -> None:
        """The views are of the navigator's wall, since a second structure for casting rays would take much memory."""
        self._scene, self._wall = scene, wall
        self.guide = Guide(self._scene, tree_of(self._scene), config.guidance)
        self._networks = NetworkFrontend(self._wall, config.cues, inference)
        self._estimates: EvenSample[Estimate] = EvenSample(4000)
        self._views: EvenSample[tuple[Estimate, Camera, Array]] = EvenSample(12)
        self.reasons: Counter[str] = Counter()

    def add(self, estimate: Estimate, frame: Frame | None) -> None:
        """Take the next frame's estimate, and the frame if it could be read."""
        if self._estimates.wants_next():
            self._estimates.items.append(estimate)
        if estimate.reason and (estimate.reason in self.reasons or len(self.reasons) < 100):
            self.reasons[estimate.reason] += 1
        if frame and estimate.pose is not None and estimate.tracked is not None and self._views.wants_next():
            camera = frame.camera.fitted(_VIEW_SIZE)
            image = cv2.resize(frame.image, (camera.width, camera.height), interpolation=cv2.INTER_AREA)
            self._views.items.append((estimate, camera, image))

    def html(self, title: str, summary: str) -> str:
        """The page."""
        return pages.render(
            "report.html",
            title=title,
            summary=summary,
            airway_hash=self._scene.surface.hash,
            stride=self._estimates.stride,
            reasons=self.reasons.most_common(10),
            paths=self._paths(),
            route=self.guide.route and self.guide.route.summary(),
            chart=self._over_time(),
            views=self._comparisons(),
        )

    def _paths(self) -> pages.Chart:
        def points(poses: list[Array | None]) -> Array:
            return np.array([np.full(3, np.nan) if pose is None else pose[:3, 3] for pose in poses])

        estimates = self._estimates.items
        paths = {"tracker": points([e.tracked for e in estimates]), "refined": points([e.pose for e in estimates])}
        return airway_chart(self._scene.surface, paths, self.guide.route)

    def _over_time(self) -> pages.Chart:
        estimates = self._estimates.items
        times = np.array([estimate.stamp - estimates[0].stamp for estimate in estimates])
        mm, deg, bound_mm, bound_deg, state = np.transpose(
            [(*e.correction, e.error_bound_mm, e.error_bound_deg, _STATES.index(e.state)) for e in estimates]
        )
        chart = pages.time_chart(
            {
                "position (mm)": {"correction": (times, mm), "95% bound": (times, bound_mm)},
                "rotation (°)": {"correction": (times, deg), "95% bound": (times, bound_deg)},
                "": {"state": (times, state)},
            }
        )
        chart["data"][-1] |= {
            "line": {"shape": "hv", "color": "#333"},
            "text": [e.reason.replace("<", "&lt;") for e in estimates],
        }
        chart["layout"]["yaxis3"] = {
            "tickvals": [0, 1, 2],
            "ticktext": [s.value for s in _STATES],
            "range": [-0.3, 2.3],
            "zeroline": False,
        }
        return chart

    def _comparisons(self) -> list[dict[str, Any]]:
        cameras = {camera for _, camera, _ in self._views.items}
        renderers, finders = {c: Renderer(self._wall, c) for c in cameras}, {c: FieldOfViewFinder() for c in cameras}
        fields = {camera: finders[camera].look(real) for _, camera, real in self._views.items}
        views = []
        for estimate, camera, real in self._views.items:
            poses = {"uncorrected": estimate.tracked, "refined": estimate.pose}
            guided = estimate.state is State.TRACKING
            shown = marked(real, camera, estimate.pose, self.guide) if guided and estimate.pose is not None else real
            images = {"real": shown} | {n: renderers[camera].render(p).image for n, p in poses.items() if p is not None}
            if (field := fields[camera]) is not None and estimate.pose is not None:
                images |= self._network_images(Frame(estimate.stamp, real, camera), field, estimate.pose)
            encoded = {name: pages.jpeg(image) for name, image in images.items()}
            time = estimate.stamp - self._estimates.items[0].stamp
            where = None if estimate.pose is None else self.guide.at(estimate.pose)
            views.append({"time": time, "where": where, "estimate": estimate, "images": encoded})
        return views

    def _network_images(self, frame: Frame, field: Array, pose: Array) -> dict[str, Array]:
        images, camera = {}, frame.camera
        if depth := self._networks.depth(frame, field):
            images["PRISM's depth"] = coloured_depth(depth.window.spread(depth.cells, camera))
        if proposal := self._networks.proposal(frame, field, pose, 1):
            real = coloured_attention(proposal.pictures[1:], proposal.masks[1:])
            images["DaAPNet's attention"] = proposal.window.spread(real, camera, 0)
        return images
