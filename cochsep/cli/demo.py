"""``cochsep demo``."""

from cochsep.auditory.frames import SAMPLE_RATE
from cochsep.errors import OwnershipError
from cochsep.formats.audio import write_audio
from cochsep.pages.about import sentence, the_model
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
from cochsep.tasks.summary import glossary, guide_of, tables

# The files by which a demo's folder without a ledger is recognised. New tasks need no entry.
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
    shown, guide = tables(task, summary), guide_of(task)
    print_tables(title, shown)
    model = the_model(separator.card["id"], keys.model)
    page = page_html(
        f"Demo of task={task.name}",
        sentence(f"{model} separated {guide.separates}, in one mixture of cochsep's own clips"),
        tables=shown,
        glossary=glossary(task, summary),
        examples=[Example(title, waveform, result, truth(result))],
        guide=guide,
    )
    with folder.writing(last=SCORES) as new:
        write_audio(new / "mixture.wav", waveform, SAMPLE_RATE)
        files = result.write(new, "mixture", ["audio", "analysis", "plot"], "wav32")
        (new / PAGE).write_bytes(page)
        write_scores_json(new, summary)
    print(f"Wrote to {folder.path}: mixture.wav, {', '.join(files)}, {SCORES}")
    print(f"To listen, open {folder.path / PAGE} in a browser.")
