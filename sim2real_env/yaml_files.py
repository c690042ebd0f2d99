"""Reading YAML that others wrote, in bounded time."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import read_text

MAX_YAML_BYTES = 1 << 20
MAX_YAML_VALUES = 100_000


def yaml_text(path: Path) -> str:
    if path.is_file() and path.stat().st_size > MAX_YAML_BYTES:
        raise Sim2RealError(f"{path} is over the limit of 1 MiB for a rig or a calibration file.")
    return read_text(path).replace("\N{NO-BREAK SPACE}", " ")  # as copied from a web page


def yaml_documents(text: str, path: Path) -> list[Any]:
    """The documents in `text` that are not empty. Messages name it as `path`."""
    yaml = YAML(typ="safe", pure=True)
    try:
        roots = list(yaml.compose_all(text))
        if sum(_expanded_size(root, {}) for root in roots) > MAX_YAML_VALUES:
            raise Sim2RealError(
                f"{path} is over the limit of {MAX_YAML_VALUES:,} values, counting what each "
                "alias stands for."
            )
        documents = [yaml.constructor.construct_document(root) for root in roots]
    except MarkedYAMLError as error:
        number = error.problem_mark.line
        line = "".join(text.splitlines()[number : number + 1])
        raise Sim2RealError(
            f"{path} is not valid YAML at line {number + 1}, {line[:60]!r}: {error.problem}."
        ) from None
    except RecursionError:
        raise Sim2RealError(f"{path} is nested too deeply, or an alias holds itself.") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise Sim2RealError(f"{path} is not valid YAML: {error}") from None
    return [document for document in documents if document is not None]


def _expanded_size(node: Node, known: dict[int, int]) -> int:
    """How many values `node` holds with its aliases written out, counted without writing them."""
    if isinstance(node, ScalarNode):
        return 1
    if id(node) not in known:
        pairs = node.value if isinstance(node, MappingNode) else [node.value]
        known[id(node)] = 1 + sum(_expanded_size(each, known) for pair in pairs for each in pair)
    return known[id(node)]
