"""The settings that were in force, as the nodes announce them and a recording keeps them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from endo_pose_nav.config.settings import REGISTRATION, TIES, Config, dotted, nested
from endo_pose_nav.io.bags import Bag
from endo_pose_nav.io.calibration import calibration_text, configured_camera
from endo_pose_nav.io.messages import STRING
from endo_pose_nav.support.errors import BadMessageError, NavError, listing
from endo_pose_nav.support.yaml_text import parse_yaml

SETTINGS = "navigation/settings"  # the localizer's
GUIDANCE_SETTINGS = "navigation/guidance/settings"  # the renderer's, with the target
_FILES = "airway.path", "networks.weights", "estimator.evidence"
_OF_THE_MACHINE = "networks.device", "networks.timeout_s", "output."


def announcement(config: Config) -> str:
    """YAML that holds on another machine too, since the calibration stands in it in place of its file."""
    values = dotted(config.model_dump())
    values |= {key: str(Path(values[key]).expanduser().absolute()) for key in _FILES if values[key]}
    if camera := configured_camera(config):
        text = yaml.safe_dump(yaml.safe_load(calibration_text(camera, "")), default_flow_style=True, width=10_000)
        values |= {"camera.calibration_file": "", "camera.calibration": text.strip()}
    return yaml.safe_dump(nested(values), sort_keys=False, allow_unicode=True)


def recorded_settings(bag: Bag, given: Mapping[str, Any]) -> dict[str, Any]:
    """The last that were announced: for the airway that is `given`, if the recording has had several."""
    announced, guided = _announced(bag, SETTINGS), _announced(bag, GUIDANCE_SETTINGS)
    name = Path(str(given.get("airway.path", ""))).name
    own = [each for each in announced if Path(each["airway.path"]).name == name] or announced
    if not own:
        return {}
    settings = {key: value for key, value in own[-1].items() if not key.startswith(_OF_THE_MACHINE)}
    own, guided = ([each for each in some if each["airway.path"] == own[-1]["airway.path"]] for some in (own, guided))
    for each in guided[-1:]:
        settings |= {key: value for key, value in each.items() if key.startswith("guidance.")}
    for each in [each for each in own if each.get(REGISTRATION)][-1:]:  # one found live ends with its activation
        settings |= {key: each.get(key) for key in (REGISTRATION, TIES[REGISTRATION])}
    for key in _FILES[1:]:
        if settings.get(key) and key not in given and not Path(settings[key]).exists():
            bag.warn(
                f"{bag.path} was recorded with {key}={settings.pop(key)}, which is not here. Using the shipped one."
            )
    return settings


def _announced(bag: Bag, name: str) -> list[dict[str, Any]]:
    topics = [topic for topic, kind in bag.kinds.items() if topic.endswith(f"/{name}") and kind == STRING]
    if len(topics) > 1:
        bag.warn(f"{bag.path} holds the settings of several stacks, {listing(topics)}, so none of them is used.")
        return []
    try:
        trees = [parse_yaml(record.message().data, f"A message on {record.topic}") for record in bag.records(topics)]
    except BadMessageError as error:
        raise NavError(f"The settings in {bag.path} are damaged. {error}") from None
    return [
        dotted(tree) for tree in trees if isinstance(tree, dict) and isinstance(dotted(tree).get("airway.path"), str)
    ]
