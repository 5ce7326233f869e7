"""The lifecycle of a node that works in the patient's airway."""

from collections.abc import Collection
from typing import Any

from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_msgs.msg import String

from endo_pose_nav.airway.loading import load_surface
from endo_pose_nav.airway.scene import Scene
from endo_pose_nav.config.settings import TIES, Config, refuse_other_airway
from endo_pose_nav.io.recorded import announcement
from endo_pose_nav.nodes.common import topics
from endo_pose_nav.nodes.common.lifecycle import ManagedNode


class AirwayNode(ManagedNode):
    """Loads the airway in configure. A registration and a target stay with the airway that they first served."""

    def __init__(self, name: str) -> None:
        self._has_had_a_patient = False
        super().__init__(name)

    def prepare(self) -> None:
        """A subclass calls this first."""
        self.scene = Scene(load_surface(self.config.airway))
        self.tie(TIES)
        self.config, self._has_had_a_patient = self.settings.config(), True

    def on_activate(self, state: Any) -> TransitionCallbackReturn:
        """What has been set until the node falls silent again is this patient's, unless it names another airway."""
        if (result := super().on_activate(state)) == TransitionCallbackReturn.SUCCESS:
            self.at_stop(lambda: self.tie([key for key in TIES if TIES[key] not in self.settings.fresh]))
        return result

    def tie(self, keys: Collection[str]) -> None:
        """Mark those of the `TIES` as this airway's, and drop what is left over from an earlier one."""
        airway, fresh, changes = self.scene.surface.hash, self.settings.fresh, []
        for key in keys:
            value, owner = self.settings[key], self.settings[TIES[key]]
            is_claimed = TIES[key] in fresh or not (self._has_had_a_patient or key in fresh)
            if value and is_claimed:
                refuse_other_airway(key, owner, airway)
            elif value and key not in fresh and owner != airway:
                self.get_logger().warning(f"{key} was set for another airway, and is dropped.")
                changes.append(Parameter(key, Parameter.Type.DOUBLE_ARRAY, value := []))
            changes.append(Parameter(TIES[key], value=airway if value else ""))
        self.set_parameters_atomically(changes)
        fresh -= {name for key in keys for name in (key, TIES[key])}

    def announce(self, topic: str, config: Config) -> None:
        """Publish the settings in force, for whoever records."""
        self.publisher(String, topic, topics.LATCHED).publish(String(data=announcement(config)))

    @property
    def whereabouts(self) -> str:
        """For the log."""
        return f"in {self.config.airway.path} ({self.scene.surface.hash})"
