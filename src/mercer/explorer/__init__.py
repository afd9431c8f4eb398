"""A local page on which the real solver refits as points are dragged. `mercer explore` opens it."""

from importlib.util import find_spec

if missing := [name for name in ("contourpy", "pydantic", "starlette", "uvicorn") if find_spec(name) is None]:
    raise ImportError(f"The explorer needs {', '.join(missing)}: pip install 'mercer[explore]'")

from mercer.explorer.scenes import Scene, lessons, scene_of
from mercer.explorer.server import serve

__all__ = ["Scene", "lessons", "scene_of", "serve"]
