"""The kernels and losses that are known by name.

A class declares its names once, with `kernels.register` or `losses.register`. Estimators, model files, export, the
command line and the explorer then find it here. Nothing is ever imported to look a name up, so a model file can name
only the classes that the running program has registered.
"""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


class Registry:
    """The classes of one kind.

    Attributes
    ----------
    names : the class for each name that users may give, in the order of registration.
    types : the class for each type in a model file, which is the name of the class itself.
    """

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.names: dict[str, type] = {}
        self.types: dict[str, type] = {}

    def register(self, *names: str) -> Callable[[Class], Class]:
        """Return a class decorator that makes a kernel or a loss known by name, and to model files.

        Estimators, the command line and the explorer of the same program then take the name. The constructor's
        arguments are what a model file holds, and each needs a default if the class has a name.

        Parameters
        ----------
        *names : str
            The names. With none, the class can be saved, but can only be passed as an object.

        Returns
        -------
        callable
            The decorator, which returns the class itself.

        Raises
        ------
        ValueError
            If a name, or the class's own, already stands for another class.

        Examples
        --------
        >>> from mercer import SVC, kernels
        >>> @kernels.register("cauchy")
        ... class Cauchy(kernels.RadialKernel):
        ...     def profile(self, r):
        ...         return 1 / (1 + r**2)
        >>> SVC(kernel="cauchy").fit([[0], [1]], [0, 1]).kernel_
        Cauchy()
        """
        if not all(isinstance(name, str) for name in names):
            raise TypeError(f"register takes the names of a {self.kind}. Write @register('name'), or @register().")

        def add(cls: Class) -> Class:
            for table, key in [(self.types, cls.__name__), *((self.names, name) for name in names)]:
                known = table.get(key, cls)
                # A notebook's cell may define the same class again.
                if (known.__module__, known.__qualname__) != (cls.__module__, cls.__qualname__):
                    raise ValueError(f"{key!r} already names the {self.kind} {known!r}. Choose another name.")
            self.types[cls.__name__] = cls
            self.names.update(dict.fromkeys(names, cls))
            _PARAMETERS[cls] = tuple(inspect.signature(cls).parameters)
            return cls

        return add

    def parameters(self, name: str) -> tuple[str, ...]:
        """The names of the arguments that the named class takes."""
        return _PARAMETERS[self.names[name]]

    def make(self, name: str, offered: Mapping[str, Any] | None = None) -> Any:
        """An instance of the named class, with those of the offered arguments that it takes."""
        if name not in self.names:
            raise ValueError(
                f"The {self.kind!r} parameter must be one of {list(self.names)}, or an object. Got {name!r}."
            )
        given = offered or {}
        return self.names[name](**{key: given[key] for key in self.parameters(name) if key in given})


_PARAMETERS: dict[type, tuple[str, ...]] = {}  # reading a signature takes as long as a small fit's checks

KERNELS = Registry("kernel")
LOSSES = Registry("loss")
