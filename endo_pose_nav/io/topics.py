"""Which topics, of a bag or of the live graph, are the stack's inputs."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice

from endo_pose_nav.config.settings import RECTIFIED, Config, TopicsConfig
from endo_pose_nav.io import messages
from endo_pose_nav.io.bags import Bag
from endo_pose_nav.io.images import NO_STREAMS, is_stream
from endo_pose_nav.support.errors import BadMessageError, NavError, listing

KINDS = {
    "image": (messages.IMAGE, messages.COMPRESSED_IMAGE),
    "camera_info": (messages.CAMERA_INFO,),
    "tracker": (*messages.POSES, messages.RIGID_ARRAY),
    "tf": (messages.TF,),
    "tf_static": (messages.TF,),
}
SENSORS = "image", "camera_info", "tracker"
_COMPRESSED = "/compressed"
_NO_SENSOR = re.compile(rf"/navigation/|depth|{RECTIFIED}|goal|initialpose|target|truth", re.IGNORECASE)
_TELLING = {"image": "scope|bronch", "tracker": r"(\b|_)(em|ndi|aurora)(\b|_)"}  # parts of names that settle a choice
_TF_LOOKED_AT = 2000  # messages


def role_of(topic: str, kind: str) -> str | None:
    """The role that a topic of that type could fill, whatever its name."""
    role = next((role for role, kinds in KINDS.items() if kind in kinds), None)
    return "tf_static" if role == "tf" and topic.endswith("tf_static") else role


def configured_topic(config: Config, role: str, kind: str = "") -> str:
    """Where the settings expect messages of that type."""
    topic = "/" + getattr(config.topics, role, role).lstrip("/")
    return topic.removesuffix(_COMPRESSED) + _COMPRESSED * (kind == messages.COMPRESSED_IMAGE) if kind else topic


def chosen_topics(kinds: Mapping[str, str], config: Config, guessed: Collection[str] = SENSORS) -> dict[str, str]:
    """The topic for each role that can be filled, given each topic's type. Raw video is taken before compressed.

    For the `guessed` roles, if the setting is at its default and nothing is there, a clear candidate takes its place.
    """
    chosen: dict[str, str] = {}
    for role, allowed in KINDS.items():
        names = [configured_topic(config, role)]
        if role in guessed and getattr(config.topics, role) == getattr(TopicsConfig(), role):
            names += _clear_candidate(role, kinds, chosen.get("image", ""))
        names = [topic for name in names for topic in (name, name + _COMPRESSED) if kinds.get(topic) in allowed]
        if names:
            chosen[role] = names[0]
    return chosen


def candidates(role: str, kinds: Mapping[str, str]) -> list[str]:
    """The topics that a sensor of that role may be publishing on."""
    found = {t for t, kind in kinds.items() if kind in KINDS[role] and not _NO_SENSOR.search(t)}
    return sorted({topic.removesuffix(_COMPRESSED) for topic in found})


def stand_in(config: Config, role: str, topic: str) -> str:
    """What to tell the user if the topic is not the one that is set."""
    if topic.removesuffix(_COMPRESSED) == (wanted := configured_topic(config, role, messages.IMAGE)):
        return ""
    return f"Using {topic}, since there is no {wanted}. Set topics.{role} to choose."


def video_topics(bag: Bag, config: Config) -> dict[str, str]:
    """A bag's topic of the image, and of the camera_info if there is one."""
    roles = chosen_topics(bag.kinds, config)
    if "image" not in roles:
        if streams := video_streams(bag.kinds):
            raise NavError(f"The bag {bag.path} has no video that can be read. {streams}")
        raise _lacks(bag, "image", f"video on {config.topics.image} or {config.topics.image}/compressed")
    with suppress(BadMessageError):  # a damaged frame is for the run to skip
        first = (record := bag.first(roles["image"])) and record.message()
        if is_stream(form := getattr(first, "format", None) or getattr(first, "encoding", "")):
            raise NavError(f"The video on {roles['image']} is {form!r}, a stream. {NO_STREAMS}")
    return _told(bag, config, {role: topic for role, topic in roles.items() if role in ("image", "camera_info")})


def input_topics(bag: Bag, config: Config) -> dict[str, str]:
    """The topic for each role that a bag fills."""
    roles, topics = chosen_topics(bag.kinds, config), config.topics
    if "camera_info" not in video_topics(bag, config) and not config.camera.is_calibrated:
        raise _lacks(bag, "camera_info", f"calibration on {topics.camera_info}", " or camera.calibration_file")
    if "tracker" in roles and stand_in(config, "tracker", roles["tracker"]) and _sensor_is_on_tf(bag, config):
        del roles["tracker"]
    if "tracker" not in roles and "tf" not in roles:
        raise _lacks(bag, "tracker", f"tracker poses on {topics.tracker} or /tf")
    return _told(bag, config, roles)


def video_streams(kinds: Mapping[str, str]) -> str:
    """What to tell the user, if some of the topics carry video as a stream."""
    found = [f"{topic} ({kind})" for topic, kind in kinds.items() if is_stream(kind)]
    return f"The video on {listing(found)} is a stream such as H.264. {NO_STREAMS}" if found else ""


def describe_topics(bag: Bag) -> str:
    """The bag's topics with their types, those that could be inputs if there are any."""
    kinds = {topic: kind for topic, kind in bag.kinds.items() if role_of(topic, kind)} or bag.kinds
    return listing(f"{topic} ({kind.rpartition('/')[2]})" for topic, kind in kinds.items())


def _clear_candidate(role: str, kinds: Mapping[str, str], image: str) -> list[str]:
    """A calibration must be the chosen video's: beside it, or else the only one of the only camera."""
    found = candidates(role, kinds)
    if role == "camera_info":
        folder = image.removesuffix(_COMPRESSED).rpartition("/")[0]
        beside = [topic for topic in found if topic.rpartition("/")[0] == folder]
        found = beside or found * (len(candidates("image", kinds)) == 1)
    elif len(found) > 1:
        found = [topic for topic in found if re.search(_TELLING[role], topic, re.IGNORECASE)]
    return found * (len(found) == 1)


def _sensor_is_on_tf(bag: Bag, config: Config) -> bool:
    sensor = config.frames.prefixed().sensor
    for record in islice(bag.records(["/tf"]), _TF_LOOKED_AT):
        with suppress(BadMessageError):
            if any(link.child_frame_id.lstrip("/") == sensor for link in record.message().transforms):
                return True
    return False


def _told(bag: Bag, config: Config, roles: dict[str, str]) -> dict[str, str]:
    for role, topic in roles.items():
        bag.warn(stand_in(config, role, topic))
    return roles


def _lacks(bag: Bag, role: str, what: str, or_else: str = "") -> NavError:
    found = candidates(role, bag.kinds)
    has = f"the candidates are {listing(found)}" if found else f"it has {describe_topics(bag)}"
    return NavError(f"The bag {bag.path} has no {what}; {has}. Set topics.{role}{or_else}.")
