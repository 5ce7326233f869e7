"""Where settings come from: YAML files, ROS parameter files and `--set`."""

from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatch
from functools import reduce
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from endo_pose_nav.config.settings import DEFAULTS, GROUPS, Config, build_config, dotted, overridden
from endo_pose_nav.support.errors import NavError, listing
from endo_pose_nav.support.files import read_text
from endo_pose_nav.support.yaml_text import parse_yaml

_NODES = "localizer", "renderer", "inference"


def is_setting(name: str) -> bool:
    """Whether a ROS parameter is meant for the configuration, and not for the node itself."""
    return not name.startswith(("autostart", "use_sim_time", "start_type_description_service", "qos_overrides."))


def read_settings(path: Path, namespace: str | None = None) -> dict[str, Any]:
    """Dotted settings from a YAML file: a plain one, or the sections of a ROS parameter file that name our nodes.

    With no namespace given, the file may name any one.
    """
    tree = parse_yaml(read_text(path, "configuration"), str(path)) or {}
    if not isinstance(tree, dict):
        raise NavError(f"The configuration {path} must hold `key: value` pairs, but holds {str(tree)[:40]!r}.")
    entries = [(*key.rpartition(".ros__parameters.")[::2], value) for key, value in dotted(tree).items()]
    ours = _our_sections({section for section, _, _ in entries}, namespace, path)
    settings: dict[str, Any] = {}
    for section, key, value in entries:
        if section in ours and is_setting(key) and not (value is None and key in GROUPS):
            if key in settings and settings[key] != value:
                raise NavError(f"The configuration {path} sets {key} twice: to {settings[key]!r} and to {value!r}.")
            settings[key] = value
    return settings


def _our_sections(sections: set[str], namespace: str | None, path: Path) -> set[str]:
    """A section is a node's full name, which may be nested or hold wildcards; a plain file has one without a name."""
    patterns = {section: "/" + section.replace(".", "/").strip("/") if section else "*" for section in sections}
    if namespace is None:
        named = {p.rpartition("/")[0] for p in patterns.values() if p.rpartition("/")[2] in (*_NODES, "**")}
        if len(spaces := {space for space in named if space and "*" not in space}) > 1:
            raise NavError(f"The configuration {path} is for several stacks: {listing(spaces)}. Give one stack's part.")
        namespace = min(spaces, default="")
    nodes = [f"/{namespace.strip('/')}/{node}".replace("//", "/") for node in _NODES]
    ours = {s for s, p in patterns.items() if any(fnmatch(node, p.replace("/**/", "*/")) for node in nodes)}
    if sections and not ours:
        raise NavError(f"The configuration {path} has nothing for {' or '.join(nodes)}, only {listing(sections)}.")
    return ours


def load_config(
    path: Path | None,
    assignments: Iterable[str] = (),
    flags: Mapping[str, Any] | None = None,
    namespace: str | None = None,
    recorded: Callable[[Mapping[str, Any]], Mapping[str, Any]] = lambda _: {},
) -> Config:
    """The defaults, overridden by a recording's settings, a file, KEY=VALUE assignments and a command's own flags.

    `recorded` is shown the others, since a recording may hold the settings for several airways.
    """
    layers = read_settings(path, namespace) if path else {}, read_assignments(assignments), flags or {}
    given: dict[str, Any] = reduce(overridden, layers, {})
    return build_config(overridden(recorded(given), given))


def config_of(settings: str | PathLike[str] | Mapping[str, Any] | Config | None) -> Config:
    """The configuration in a file, or in a mapping with dotted or nested keys."""
    if isinstance(settings, Config):
        return settings
    if isinstance(settings, Mapping):
        return build_config({k: fspath(v) if isinstance(v, PathLike) else v for k, v in dotted(settings).items()})
    return load_config(None if settings is None else Path(settings).expanduser())


def read_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """The values of KEY=VALUE texts, by key."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise NavError(f"--set takes KEY=VALUE, but got {assignment!r}.")
        values[key] = text if isinstance(DEFAULTS.get(key), str) else parse_yaml(text, f"--set {key}")
    return values
