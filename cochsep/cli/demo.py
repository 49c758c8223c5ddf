"""``cochsep demo``."""

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.datasets.writing import write_recording
from cochsep.formats.audio import write_audio
from cochsep.separator import Separator
from cochsep.settings.verbs import DemoKeys
from cochsep.store.files import protect_scores, write_scores_json
from cochsep.tasks import Task


def run(keys: DemoKeys) -> None:
    """Make a mixture from the bundled clips, separate it, and score the result."""
    output, scoring = keys.output, Task(keys.task).scoring
    protect_scores(output, None, "Choose another output.")
    separator = Separator.load(keys.task, device=keys.device, recipe=keys.recipe)
    title, (waveform, _), score = scoring.demo(separator.model.bank, keys.seed)
    result = separator(waveform, SAMPLE_RATE)
    summary = scoring.summarise([score(result)])
    scoring.show(summary, title)
    write_audio(output / "mixture.wav", waveform, SAMPLE_RATE)
    files = write_recording(output, "mixture", separator, waveform, SAMPLE_RATE, result)
    write_scores_json(output, summary)
    print(f"Wrote to {output}: mixture.wav, {', '.join(files)}, scores.json")
