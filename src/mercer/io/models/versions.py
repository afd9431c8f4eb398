"""The format's versions. A file written by any release opens, whole, in every later one."""

from collections.abc import Callable
from typing import Any

from mercer.io.models.archive import Archive
from mercer.io.models.version_1 import to_version_2

FORMAT = "mercer-model"

# MIGRATIONS[k] rewrites the "model" of version k + 1 as that of version k + 2. Append one whenever a name in the
# catalogue, or the meaning of a value, changes, and add that version's files to tests/io/models/fixtures.
MIGRATIONS: tuple[Callable[[Any, Archive], Any], ...] = (to_version_2,)


def current_version() -> int:
    return len(MIGRATIONS) + 1


def migrated(tree: Any, version: int, archive: Archive) -> Any:
    """A model's JSON in the current version. The archive gains any arrays that this needs."""
    for migrate in MIGRATIONS[version - 1 :]:
        tree = migrate(tree, archive)
    return tree
