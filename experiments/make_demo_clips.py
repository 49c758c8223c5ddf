"""Synthesise the demo's clips with public-domain Piper voices, with pitch and model-labelled stops.

Needs ``pip install piper-tts huggingface_hub praat-parselmouth pocketsphinx``. Piper samples noise
as it speaks, so each run gives slightly different clips.
"""

import json

import numpy as np
import soundfile
import torch
from huggingface_hub import hf_hub_download
from label_stops import align, recogniser, split_stops
from piper import PiperVoice

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.auditory.resampling import resample
from cochsep.corpora.demo import CLIPS
from cochsep.corpora.mixing import mix
from cochsep.formats.audio import read_speech
from cochsep.pitch.praat import reference_pitch

LINES = {
    "ljspeech": "She packs six fresh peaches for the short trip to the coast.",
    "john": "A sharp frost stretched across the fields, as the first ships set sail south.",
}


def speak(voice: str, text: str) -> np.ndarray:
    name = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", name + suffix) for suffix in ("", ".json")]
    chunks = list(PiperVoice.load(*files).synthesize(text))
    waveform = torch.from_numpy(np.concatenate([chunk.audio_float_array for chunk in chunks]))
    return 0.5 * resample(waveform, chunks[0].sample_rate, SAMPLE_RATE).numpy()


def main() -> None:
    CLIPS.mkdir(parents=True, exist_ok=True)
    paths = [CLIPS / "talker1.flac", CLIPS / "talker2.flac"]
    for path, (voice, text) in zip(paths, LINES.items(), strict=True):
        soundfile.write(path, speak(voice, text), SAMPLE_RATE, "PCM_16")
    sources = mix(*map(read_speech, paths)).sources
    pitch_hz = [[round(hz, 1) for hz in reference_pitch(source).tolist()] for source in sources]
    speech = read_speech(paths[0])
    phones = split_stops(align(recogniser(), speech), speech)
    (CLIPS / "talker1.phn").write_text("".join(f"{a} {b} {phone}\n" for a, b, phone in phones))
    (CLIPS / "pitch_hz.json").write_text(json.dumps(pitch_hz) + "\n")


if __name__ == "__main__":
    main()
