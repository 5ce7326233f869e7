"""Parsing YAML that people have typed."""

import math
from typing import Any

import yaml

from endo_pose_nav.support.errors import NavError, one_line

_LONGEST = 500_000  # characters, also once the aliases are written out
_DEEPEST = 32


class _Loader(yaml.SafeLoader):
    """Refuses a key that stands twice, where PyYAML would silently drop the first, and what would exhaust memory."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[float, float]] = {}  # of each finished node: its length and its height

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)
        self._depth += 1
        node = super().compose_node(parent, index) if self._depth <= _DEEPEST else None
        self._depth -= 1
        if is_alias and node and node not in self._extents:
            raise yaml.MarkedYAMLError(problem="an alias refers to itself", problem_mark=mark)
        length, height = self._extent(node) if node else (0, math.inf)
        if self._depth + height > _DEEPEST:
            raise yaml.MarkedYAMLError(problem=f"it is nested over {_DEEPEST} deep", problem_mark=mark)
        if length > _LONGEST:
            raise yaml.MarkedYAMLError(problem=f"its aliases expand to over {_LONGEST:,} characters", problem_mark=mark)
        return node

    def _extent(self, node: yaml.Node) -> tuple[float, float]:
        if isinstance(node, yaml.ScalarNode):
            self._extents[node] = len(node.value) + 1, 1
        elif node not in self._extents:
            children = [n for pair in node.value for n in pair] if isinstance(node, yaml.MappingNode) else node.value
            lengths, heights = zip((1, 0), *map(self._extents.__getitem__, children), strict=True)
            self._extents[node] = sum(lengths), max(heights) + 1
        return self._extents[node]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in keys:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} stands twice", problem_mark=key.start_mark)
            keys.add(key.value if isinstance(key, yaml.ScalarNode) else key)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: str) -> Any:
    """YAML's value, or an error that names the source and the line."""
    if len(text) > _LONGEST:
        raise NavError(f"{source} has {len(text):,} characters; the limit for YAML is {_LONGEST:,}.")
    try:
        return yaml.load(text.replace(":\N{NO-BREAK SPACE}", ": "), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise NavError(f"{source} is not valid YAML at line {line}: {error.problem}.") from None
    except Exception as error:  # the constructor of each tag fails in its own way
        raise NavError(f"{source} is not valid YAML: {one_line(error)}") from None
