"""A result that can draw, play and save itself."""

from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from cochsep.errors import AudioError, ConfigError
from cochsep.inference.separation import Separation
from cochsep.outputs.layout import Layout
from cochsep.outputs.result import PLOTTED_S, Result
from cochsep.pages.about import listed, sentence, the_model
from cochsep.pages.example import Example
from cochsep.pages.turns import clock
from cochsep.store.folder import Folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Separated(Separation):
    """A ``Separation`` together with its input. A notebook shows its picture and players.

    Attributes:
        mixture: The input, float32 ``(..., samples)``.
        sample_rate: The rate of the input and of the ``sources``, in Hz.
        model_id: The id of the model that separated it.
    """

    mixture: Tensor = field(repr=False)
    sample_rate: int
    model_id: str

    @property
    def _is_batch(self) -> bool:
        return self.pitch_hz.ndim != 2  # The mixture's first axis may be its audio channels.

    def _example(self, title: str) -> Example:
        if self._is_batch:
            raise AudioError("This is a batch's result. For each recording's own, use `each`.")
        return Example(title, self.mixture, self, None, self.sample_rate)

    def plot(self, title: str = "") -> "Figure":
        """Draw the cochleagram, pitch, and masks or turns of one recording's first minute.

        Args:
            title: Text for the top of the picture.

        Returns:
            A matplotlib figure.

        Example:
            >>> import torch
            >>> from cochsep import Separator
            >>> figure = Separator.load(device="cpu")(torch.randn(8000), 16_000).plot()
            >>> figure.axes[-1].get_title("left")
            'Mask: unvoiced'
        """
        from cochsep.pages.picture import draw_example  # matplotlib is slow to import.

        return draw_example(self._example(title).start(PLOTTED_S))

    def save(
        self,
        folder: str | Path,
        save: str | Collection[str] = ("audio", "analysis"),
        *,
        format: str = "wav32",
        overwrite: bool = False,
    ) -> list[Path]:
        """Write one recording's files, as ``cochsep separate`` writes them in its own folder.

        Args:
            folder: It is made if it does not exist.
            save: What to write, by the names that ``save=`` takes.
            format: Of the audio, as ``format=`` names it.
            overwrite: Replace even files that this method did not write, or that were changed.

        Returns:
            The files' paths.

        Example:
            >>> import tempfile, torch
            >>> from cochsep import Separator
            >>> result = Separator.load(device="cpu")(torch.randn(8000), 16_000)
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     [path.name for path in result.save(folder)]
            ['unvoiced.wav', 'rest.wav', 'analysis.npz']
        """
        owner = Folder(Path(folder).expanduser(), "result.save", overwrite=overwrite)
        with owner.writing() as new:
            names = self.write(
                new, owner.path.resolve().name, [save] if isinstance(save, str) else save, format
            )
        return [owner.path / name for name in names]

    def write(self, empty: Path, title: str, save: Collection[str], format: str) -> list[str]:
        """Put the files of ``save`` in an empty folder, and name them."""
        example, layout = self._example(title), Layout(tuple(self.sources), format=format)
        items = layout.items(save)
        if "rttm" in items and not self.speaking:
            raise ConfigError("rttm needs the result of a model that follows voices.")
        outputs = layout.outputs(items, len(self.pitch_hz))
        with closing(Result(title, outputs, self.model_id, self.sample_rate, format)) as result:
            result.add(self)
            result.start = [torch.atleast_2d(example.mixture).mean(0)]
            for file in result.arrays:
                result.write(file, empty / file)
        return list(result.arrays)

    def _repr_html_(self) -> str | None:
        from cochsep.pages.page import example_html

        if self._is_batch:
            return None
        example = self._example("The result")
        recording = f"a recording of {clock(example.duration_s)} at {self.sample_rate} Hz"
        about = f"{the_model(self.model_id)} separated {recording} into {listed(self.sources)}"
        return example_html(example, sentence(about))
