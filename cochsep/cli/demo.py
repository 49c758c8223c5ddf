"""``cochsep demo``."""

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.errors import OwnershipError
from cochsep.formats.audio import write_audio
from cochsep.pages.example import Example
from cochsep.pages.page import page_html
from cochsep.runtime.devices import working_on
from cochsep.scoring.tables import print_tables
from cochsep.separator import Separator
from cochsep.settings.verbs import DemoKeys
from cochsep.store.files import PAGE, SCORES, write_scores_json
from cochsep.store.folder import Folder
from cochsep.store.requests import read_record
from cochsep.tasks import Task
from cochsep.tasks.summary import tables

# What a demo without a ledger is known by. A new task's files need no place here.
_AUDIO = ("mixture", "unvoiced", "stops", "speech", "talker1", "talker2", "rest")
_USUAL = (*(f"{name}.wav" for name in _AUDIO), "analysis.npz", "separation.png")


def run(keys: DemoKeys) -> None:
    """Make a mixture from the bundled clips, separate it, and score the result."""
    folder, task = Folder(keys.output, "demo", overwrite=keys.overwrite), Task(keys.task)
    earlier = read_record(folder.path / SCORES)
    if "config" in earlier and not keys.overwrite:
        raise OwnershipError(
            f"{folder.path}: already holds the scores of another evaluation. Choose another output."
        )
    if "format_version" in earlier:
        folder.recognise(SCORES, _USUAL)
    separator = Separator.load(keys.task, keys.model, keys.device, recipe=keys.recipe)
    with working_on(separator.device):
        title, (waveform, _), score, truth = task.scoring.demo(separator.model.bank, keys.seed)
        result = separator(waveform, SAMPLE_RATE)
        summary = task.scoring.summarise([score(result)])
    shown = tables(task, summary)
    print_tables(title, shown)
    example = Example("The demo's mixture", waveform, result, truth(result))
    with folder.writing(last=SCORES) as new:
        write_audio(new / "mixture.wav", waveform, SAMPLE_RATE)
        files = result.write(new, "mixture", ["audio", "analysis", "plot"], "wav32")
        (new / PAGE).write_bytes(page_html(title, shown, [example]))
        write_scores_json(new, summary)
    print(f"Wrote to {folder.path}: mixture.wav, {', '.join(files)}, {SCORES}")
    print(f"To listen, open {folder.path / PAGE} in a browser.")
