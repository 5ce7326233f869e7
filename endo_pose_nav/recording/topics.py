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


def input_topics(bag: Bag, config: Config) -> dict[str, str]:
    """The topic for each role that the bag fills. Raw video is taken before compressed."""
    roles: dict[str, str] = {}
    for topic, (role, kinds) in input_kinds(config).items():
        if bag.kinds.get(topic) in kinds:
            roles.setdefault(role, topic)
    topics = config.topics
    if "image" not in roles:
        lacks = f"video on {topics.image} or {topics.image}/compressed", "topics.image"
    elif "camera_info" not in roles and not config.camera.calibration_file:
        lacks = f"calibration on {topics.camera_info}", "topics.camera_info or camera.calibration_file"
    elif "tracker" not in roles and "tf" not in roles:
        lacks = f"tracker poses on {topics.tracker} or /tf", "topics.tracker"
    else:
        return roles
    raise NavError(f"The bag {bag.path} has no {lacks[0]}; it has {describe_topics(bag)}. Set {lacks[1]}.")


def describe_topics(bag: Bag) -> str:
    """The bag's topics with their types."""
    return listing(f"{topic} ({kind.rpartition('/')[2]})" for topic, kind in bag.kinds.items())
