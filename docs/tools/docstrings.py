"""Shows the docstrings' NumPy sections as definition lists, word for word.

Griffe's own parser drops whatever follows a set of choices, as in `{"rbf", "linear"}, Kernel or function`.
"""

import inspect
import re
from html import escape

import griffe

SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n(.*?)(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)
ENTRY = re.compile(r"^(\S.*)((?:\n +.*)*)", re.MULTILINE)


def entry(found):
    names, _, kind = found[1].partition(" : ")
    if description := " ".join(found[2].split()):
        return f"`{names}` <small>{escape(kind, quote=False)}</small>\n:   {description}\n"
    return f"`{names}`\n:   {kind}\n"


def section(found):
    body = f"```pycon\n{found[2]}\n```" if found[1] == "Examples" else ENTRY.sub(entry, found[2])
    return f"**{found[1]}**\n\n{body}"


def has_shared_entries(obj):
    """Whether the source has only the names of some entries, which `mercer.docstrings.documented` fills in."""
    decorators = [*getattr(obj, "decorators", ()), *getattr(obj.parent, "decorators", ())]
    return "---" in obj.docstring.value and any(each.callable_path.endswith(".documented") for each in decorators)


class DefinitionLists(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text = inspect.getdoc(griffe.dynamic_import(obj.path)) if has_shared_entries(obj) else obj.docstring.value
            obj.docstring.value = SECTION.sub(section, text.strip())
