"""Two talkers, by a user's own network."""

from cochsep.inference.model import ChunkAligner
from cochsep.tasks.custom import CustomModel
from cochsep.tasks.talkers.chunk_alignment import TALKERS, TalkerAligner
from cochsep.tasks.talkers.settings import TalkersSettings


class CustomTalkers(CustomModel):
    """It gives two tracks, and neither counts the talkers nor says who speaks when."""

    source_names = extracted_names = TALKERS

    def __init__(self, settings: TalkersSettings) -> None:
        super().__init__(settings)
        self.full_band_names = TALKERS if settings.full_band else ()

    def chunk_aligner(self) -> ChunkAligner:
        """Order each chunk's tracks by its overlap with the last. It has no voices to compare."""
        return TalkerAligner(lambda voices, earlier: voices.new_zeros(()), self.context_frames)
