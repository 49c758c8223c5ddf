"""Find holes in a recording from the timestamps of its frames."""

import av

from cochsep.errors import AudioError

_JITTER_S = 0.015  # Less than a frame of Opus or AAC, and more than Vorbis's timestamps stray.
_SETTLING_S = 0.5
_LATEST_OGG_START_S = 0.1


def hole(at_s: float) -> AudioError:
    """Give the error for audio that is missing from this time on."""
    return AudioError(
        f"has a hole or a jump in time at {at_s:.2f} s, which would shift all that follows. Copy "
        "it again, or fill it with `ffmpeg -i IN -af aresample=async=1:min_hard_comp=0.01 OUT.wav`."
    )


class Clock:
    """Check that timestamps keep step with the samples that were decoded.

    A live recorder stamps packets by a clock of its own, which jitters and drifts. So only a sudden
    difference that lasts is a hole.
    """

    def __init__(self, is_ogg: bool) -> None:
        self.decoded_s, self._is_ogg = 0.0, is_ogg
        self._offset_s: float | None = None
        self._strayed_at_s: float | None = None
        self._error_s = 0.0

    @property
    def end_s(self) -> float:
        """Where the decoded samples end, by the file's timestamps."""
        return self.decoded_s + max(0.0, (self._offset_s or 0) + self._error_s)

    def advance(self, frame: av.AudioFrame) -> None:
        """Count the next frame."""
        if frame.time_base and frame.time is not None:
            self._compare(frame.time)
        self.decoded_s += frame.samples / frame.sample_rate

    def _compare(self, time_s: float) -> None:
        if self._is_ogg and self._offset_s is None and time_s > _LATEST_OGG_START_S:
            raise hole(0)
        # Ogg files may be joined end to end, and each counts from 0.
        if self._offset_s is None or (self._is_ogg and time_s < _LATEST_OGG_START_S):
            self._offset_s = time_s - self.decoded_s
        self._error_s = time_s - self.decoded_s - self._offset_s
        if abs(self._error_s) < _JITTER_S:
            self._offset_s += self._error_s / 32
            self._strayed_at_s = None
        elif self._strayed_at_s is None:
            self._strayed_at_s = self.decoded_s
        elif self.decoded_s > self._strayed_at_s + _SETTLING_S:
            raise hole(self._strayed_at_s)

    def finish(self) -> None:
        """Refuse a jump just before the end, if it is too large to be jitter."""
        if self._strayed_at_s is not None and abs(self._error_s) > 4 * _JITTER_S:
            raise hole(self._strayed_at_s)
