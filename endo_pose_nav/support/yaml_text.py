"""Parsing YAML that people have typed."""

from typing import Any

import yaml

from endo_pose_nav.support.errors import NavError, one_line


class _Loader(yaml.SafeLoader):
    """Refuses a key that stands twice, where PyYAML would silently drop the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} stands twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: str) -> Any:
    """YAML's value, or an error that names the source and the line."""
    try:
        return yaml.load(text.replace(":\N{NO-BREAK SPACE}", ": "), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise NavError(f"{source} is not valid YAML at line {line}: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise NavError(f"{source} is not valid YAML: {one_line(error)}") from None
