"""Separate audio files into an output folder."""

from cochsep.datasets.result import draw_result, write_result

__all__ = ["draw_result", "write_result"]
