"""Losses: the price L(y, f) of predicting f where the target is y."""

from mercer.losses.base import DualTerms, Loss
from mercer.losses.catalogue import (
    EpsilonInsensitive,
    Expectile,
    Gamma,
    Hinge,
    Huber,
    Logistic,
    Pinball,
    Poisson,
    Ramp,
    Softmax,
    Squared,
    SquaredEpsilonInsensitive,
    SquaredHinge,
    Tukey,
)
from mercer.registry import LOSSES

register = LOSSES.register

__all__ = [
    "DualTerms",
    "EpsilonInsensitive",
    "Expectile",
    "Gamma",
    "Hinge",
    "Huber",
    "Logistic",
    "Loss",
    "Pinball",
    "Poisson",
    "Ramp",
    "Softmax",
    "Squared",
    "SquaredEpsilonInsensitive",
    "SquaredHinge",
    "Tukey",
    "register",
]
