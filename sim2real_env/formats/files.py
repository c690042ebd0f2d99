"""Writing and reading translators and policies as checked trees of the current version."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from sim2real_env.errors import Sim2RealError
from sim2real_env.files import PathLike
from sim2real_env.formats import schema, upgrades
from sim2real_env.stored import Tree, load_versioned, save_tree


@dataclass(frozen=True)
class Kind:
    name: str
    schema: type[BaseModel]
    upgrades: tuple[Callable[[Tree], Tree], ...]  # from version 1 to 2, 2 to 3, and so on

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1

    def save(self, path: PathLike, tree: Tree) -> None:
        self.schema.model_validate(tree)
        save_tree(path, self.name, tree, self.version)

    def load(self, path: PathLike) -> Tree:
        version, tree = load_versioned(path, self.name, self.version)
        try:
            for upgrade in self.upgrades[version - 1 :]:
                tree = upgrade(tree)
            return self.schema.model_validate(tree).model_dump()
        except (KeyError, TypeError, ValidationError):
            raise Sim2RealError(
                f"{path} is not laid out as a {self.name} of version {version}."
            ) from None


TRANSLATOR = Kind(
    "translator", schema.Translator, (upgrades.translator_from_1, upgrades.translator_from_2)
)
POLICY = Kind("policy", schema.Policy, (upgrades.policy_from_1, upgrades.policy_from_2))
