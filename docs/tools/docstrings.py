"""Shows the docstrings' NumPy sections as definition lists, word for word.

Griffe's own parser drops whatever follows a set of choices, as in `{"rbf", "linear"}, Kernel or function`.
"""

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


class DefinitionLists(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            text = obj.docstring.value
            obj.docstring.value = SECTION.sub(lambda found: f"**{found[1]}**\n\n{ENTRY.sub(entry, found[2])}", text)
