"""The lifecycle of a node that works in the patient's airway."""

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.nodes.common.lifecycle import ManagedNode


class AirwayNode(ManagedNode):
    """Loads the airway in configure."""

    def prepare(self) -> None:
        """A subclass calls this first."""
        self.scene = Scene(load_surface(self.config.airway))

    @property
    def whereabouts(self) -> str:
        """For the log."""
        return f"in {self.config.airway.path} ({self.scene.surface.hash})"
