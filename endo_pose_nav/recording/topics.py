"""Which of a bag's topics are the stack's inputs."""

from endo_pose_nav.config import Config
from endo_pose_nav.errors import NavError, listing
from endo_pose_nav.recording import messages
from endo_pose_nav.recording.bags import Bag


def input_kinds(config: Config) -> dict[str, tuple[str, tuple[str, ...]]]:
    """For each topic that the stack listens to: its role, and the types that it may have."""
    image, info, tracker = ("/" + topic.lstrip("/") for _, topic in config.topics)
    return {
        image: ("image", (messages.IMAGE, messages.COMPRESSED_IMAGE)),
        f"{image}/compressed": ("image", (messages.COMPRESSED_IMAGE,)),
        info: ("camera_info", (messages.CAMERA_INFO,)),
        tracker: ("tracker", messages.POSES),
        "/tf": ("tf", (messages.TF,)),
        "/tf_static": ("tf_static", (messages.TF,)),
    }


def role_of(topic: str, kind: str) -> str | None:
    """The role that a topic of that type could fill, whatever its name."""
    roles = {role: kinds for role, kinds in reversed(input_kinds(Config()).values()) if role != "tf_static"}
    role = next((role for role, kinds in roles.items() if kind in kinds), None)
    return "tf_static" if role == "tf" and topic.endswith("tf_static") else role


def video_topics(bag: Bag, config: Config) -> dict[str, str]:
    """The topic of the image, and of the camera_info if there is one."""
    roles = _roles(bag, config)
    if "image" not in roles:
        raise _lacks(bag, f"video on {config.topics.image} or {config.topics.image}/compressed", "topics.image")
    return {role: topic for role, topic in roles.items() if role in ("image", "camera_info")}


def input_topics(bag: Bag, config: Config) -> dict[str, str]:
    """The topic for each role that the bag fills."""
    roles, topics = _roles(bag, config), config.topics
    if "camera_info" not in video_topics(bag, config) and not config.camera.calibration_file:
        raise _lacks(bag, f"calibration on {topics.camera_info}", "topics.camera_info or camera.calibration_file")
    if "tracker" not in roles and "tf" not in roles:
        raise _lacks(bag, f"tracker poses on {topics.tracker} or /tf", "topics.tracker")
    return roles


def _roles(bag: Bag, config: Config) -> dict[str, str]:
    """Raw video is taken before compressed."""
    roles: dict[str, str] = {}
    for topic, (role, kinds) in input_kinds(config).items():
        if bag.kinds.get(topic) in kinds:
            roles.setdefault(role, topic)
    return roles


def _lacks(bag: Bag, what: str, setting: str) -> NavError:
    return NavError(f"The bag {bag.path} has no {what}; it has {describe_topics(bag)}. Set {setting}.")


def describe_topics(bag: Bag) -> str:
    """The bag's topics with their types."""
    return listing(f"{topic} ({kind.rpartition('/')[2]})" for topic, kind in bag.kinds.items())
