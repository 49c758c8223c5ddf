"""The bundled clips of two synthetic voices."""

from cochsep.corpora.mixing import Mixture, mix
from cochsep.formats.audio import read_speech
from cochsep.store.model_folder import PRETRAINED

CLIPS = PRETRAINED / "demo"
TWO_VOICES = "Two synthetic voices, mixed at 0 dB"


def two_voices() -> Mixture:
    """Mix the clips at 0 dB."""
    return mix(read_speech(CLIPS / "talker1.flac"), read_speech(CLIPS / "talker2.flac"))
