"""Small jobs do without compiled code until it is there, so that a first fit need not wait seconds for the compiler.

Python runs the very source that Numba would compile. Only the loops over vectors have a second form, in NumPy. Once a
process has spent a fair part of the compiler's time in this way, it compiles after all.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from mercer.compute.budget import off_the_clock
from mercer.compute.jit import Function, compiled, is_compiled

MAX_ROWS = 1000  # of a small job
_MAX_LENGTH = 4 * MAX_ROWS  # of an array that Python loops over; a batch of class pairs has each row several times
_LEAST_CHARGE = 0.001  # seconds, for going a slower way round a compiled function

_allowance = [3.0]  # seconds


def compile_from_now_on() -> None:
    """Give up the rest of the allowance."""
    _allowance[0] = 0.0


def can_wait(function: Callable[..., Any], is_small: bool) -> bool:
    """Whether a job should do without this compiled function. After a large job, none does."""
    if not is_small:
        compile_from_now_on()
    if _allowance[0] <= 0 or is_compiled(function):
        return False
    _allowance[0] -= _LEAST_CHARGE
    return True


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    """The block takes the place of compiled code: it is silent about overflow, and its time is the compiler's."""
    began = time.perf_counter()
    with off_the_clock(), np.errstate(all="ignore"):
        yield
    _allowance[0] -= time.perf_counter() - began


def interpretable(function: Function) -> Function:
    """Like `compiled`, for a function that Python can run too."""

    def interpret(*arguments: Any) -> Any:
        with standing_in(), contextlib.ExitStack() as after:
            return _interpreted(dispatcher)(*(_with_attributes(each, after) for each in arguments))

    def substitute(*arguments: Any) -> Any:
        is_small = all(len(each) <= _MAX_LENGTH for each in arguments if isinstance(each, np.ndarray))
        return interpret if can_wait(dispatcher, is_small) else None

    dispatcher = compiled(function, substitute)
    return dispatcher


def stands_in_for(original: Any) -> Callable[[Function], Function]:
    """Mark a function as the form that Python runs in place of one that works on vectors."""

    def mark(function: Function) -> Function:
        original.in_python = function
        return function

    return mark


@functools.cache
def _interpreted(function: Any) -> Any:
    """A copy of the function whose subroutines are such copies too."""
    if hasattr(function, "in_python"):
        return function.in_python
    if not hasattr(function, "py_func"):
        return function
    code, names = function.py_func.__code__, function.py_func.__globals__
    called = {name: _interpreted(names[name]) for name in code.co_names if callable(names.get(name))}
    return FunctionType(code, names | called)


def _with_attributes(argument: Any, after: contextlib.ExitStack) -> Any:
    """Compiled code takes a record's fields as attributes. NumPy's own record arrays would be five times as slow."""
    if isinstance(argument, tuple) and hasattr(argument, "_make"):
        return argument._make(_with_attributes(each, after) for each in argument)
    if not isinstance(argument, np.ndarray) or not (names := argument.dtype.names):
        return argument
    before = argument.tolist()
    records = np.array([SimpleNamespace(**dict(zip(names, values, strict=True))) for values in before])

    @after.callback
    def write_back() -> None:
        if (values := [tuple(vars(record).values()) for record in records]) != before:
            argument[:] = values

    return records
