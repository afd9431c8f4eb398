"""The format's versions. A file written by any release opens, whole, in every later one."""

from collections.abc import Callable
from typing import Any

FORMAT = "mercer-model"

# MIGRATIONS[k] rewrites the "model" of version k + 1 as that of version k + 2. Append one whenever a name in the
# catalogue, or the meaning of a value, changes, and add that version's files to tests/io/models/fixtures.
MIGRATIONS: tuple[Callable[[Any], Any], ...] = ()


def current_version() -> int:
    return len(MIGRATIONS) + 1


def migrated(tree: Any, version: int) -> Any:
    """A model's JSON in the current version."""
    for migrate in MIGRATIONS[version - 1 :]:
        tree = migrate(tree)
    return tree
