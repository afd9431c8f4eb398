"""A local page on which the real solver refits as points are dragged. `mercer explore` opens it."""

from importlib.util import find_spec

from mercer.errors import missing_extra

if missing := [name for name in ("contourpy", "pydantic", "starlette", "uvicorn") if find_spec(name) is None]:
    raise missing_extra(f"The explorer needs {', '.join(missing)}", "explore")

from mercer.explorer.datasets import Dataset
from mercer.explorer.scenes import Scene, lessons
from mercer.explorer.server import serve

__all__ = ["Dataset", "Scene", "lessons", "serve"]
