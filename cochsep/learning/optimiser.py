"""The former name of ``optimizer``, which ``experiments/benchmark`` still imports."""

from cochsep.learning.optimizer import Optimizer as Optimiser

__all__ = ["Optimiser"]
