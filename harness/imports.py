"""What source files import and name, read without running them."""

import ast
import graphlib
import importlib.util
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path


def within(module: str, *packages: str) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)


class Sources:
    """The modules under some folders of `root`. Each check returns its violations, as text."""

    def __init__(self, root: Path, *folders: str) -> None:
        paths = {
            ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): path
            for folder in folders
            for path in sorted((root / folder).rglob("*.py"))
        }
        self._trees = {name: ast.parse(path.read_bytes()) for name, path in paths.items()}
        self.imports = {
            name: set(self._imported(name, path.stem == "__init__")) - {name}
            for name, path in paths.items()
        }

    def _imported(self, name: str, is_package: bool) -> Iterator[str]:
        """In every form, wherever it stands: in a function, or only for a type checker."""
        package = name if is_package else name.rpartition(".")[0]
        for node in ast.walk(self._trees[name]):
            match node:
                case ast.Import(names):
                    yield from (alias.name for alias in names)
                case ast.ImportFrom(module, names, level):
                    source = importlib.util.resolve_name("." * level + (module or ""), package)
                    for alias in names:
                        inner = f"{source}.{alias.name}"
                        yield inner if inner in self._trees else source
                case ast.Call(function, [ast.Constant(str(target)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        yield importlib.util.resolve_name(target, package)

    def importing(
        self, targets: Sequence[str], scope: Sequence[str], but: Sequence[str] = ()
    ) -> list[str]:
        """Imports of `targets` by the modules within `scope` that are not within `but`."""
        return [
            f"{name} imports {needed}"
            for name, needs in self.imports.items()
            for needed in sorted(needs)
            if within(name, *scope) and not within(name, *but) and within(needed, *targets)
        ]

    def naming(self, pattern: str, scope: Sequence[str], but: Sequence[str] = ()) -> list[str]:
        """Likewise, string literals that match `pattern` whole."""
        return [
            f"{name}:{node.lineno} names {node.value!r}"
            for name, tree in self._trees.items()
            if within(name, *scope) and not within(name, *but)
            for node in ast.walk(tree)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
            if re.fullmatch(pattern, node.value)
        ]

    def against_layers(self, package: str, layers: Sequence[Sequence[str]]) -> list[str]:
        """A part of `package` may import itself and the parts of earlier layers, and no others.

        Its own `__init__` is the part of that name. A part without a layer is a violation too.
        """
        ranks: Mapping[str, int] = {part: n for n, layer in enumerate(layers) for part in layer}
        parts = {m: f"{m}.__init__".split(".")[1] for m in self.imports if within(m, package)}
        unplaced = sorted(set(parts.values()) - set(ranks))
        return [f"{part} has no layer" for part in unplaced] or [
            f"{name} imports {needed}"
            for name, part in parts.items()
            for needed in sorted(self.imports[name] & set(parts))
            if parts[needed] != part and ranks[parts[needed]] >= ranks[part]
        ]

    def cycle(self) -> list[str]:
        """The modules of one import cycle, if there is any."""
        try:
            graphlib.TopologicalSorter(self.imports).prepare()
        except graphlib.CycleError as error:
            return sorted(set(error.args[1]))
        return []
