"""``cochsep separate``."""

from collections.abc import Collection

from cochsep.batch.resume_journal import TABLE
from cochsep.batch.run import Summary, separate_files
from cochsep.errors import AudioError, ConfigError
from cochsep.inference.runner import Runner
from cochsep.outputs.kinds import OUTPUTS
from cochsep.outputs.layout import Layout
from cochsep.runtime.devices import working_on
from cochsep.separator import Separator
from cochsep.settings.verbs import DatasetKeys, SeparateKeys


def _describe(keys: DatasetKeys, summary: Summary, did: str) -> str:
    total = summary.separated + summary.already_done + summary.failed
    shard = f" of shard {keys.shard}" if keys.shards > 1 else ""
    text = f"{did} {summary.separated} of {total} files{shard} into {keys.output}"
    if summary.separated:
        speed = summary.audio_s / summary.wall_s
        text += f" ({summary.audio_s:.0f} s of audio, {speed:.1f}x real time)"
    counts = {"already done": summary.already_done, "failed": summary.failed}
    text += "".join(f"; {count} {what}" for what, count in counts.items() if count)
    if summary.scaled:
        text += f"\n{summary.scaled} would have clipped, and were scaled by the gain in {TABLE}"
    if summary.loud:
        text += (
            f"\n{summary.loud} go beyond full scale, up to the peak in {TABLE}. Float WAV holds "
            "that, but a player may clip it; format=wav16 scales them to fit"
        )
    if summary.doubtful:
        text += f"\n{summary.doubtful} may have the wrong talkers: see the doubts in {TABLE}"
    if summary.first_channel:
        text += (
            f"\n{summary.first_channel} have several channels. The first was read, as Kaldi does; "
            "channel= picks another"
        )
    if summary.edited:
        text += f"\nKept {summary.edited} files that were edited; overwrite=true replaces them"
    if summary.passed_over:
        text += f"\nPassed over: {'; '.join(summary.passed_over)}"
    return text


def run(keys: SeparateKeys) -> None:
    """Separate every input that has no result yet, and fail at the end if any could not be."""
    separator = Separator.load(
        keys.task,
        keys.model,
        keys.device,
        recipe=keys.recipe,
        chunk_s=keys.chunk_s,
        talkers=keys.talkers,
        max_attenuation_db=keys.max_attenuation_db,
    )
    layout = Layout(separator.source_names, keys.layout, keys.format)
    if keys.format != SeparateKeys.format and {name.lower() for name in keys.saved} <= {*OUTPUTS}:
        raise ConfigError("format has no effect unless save= names some audio.")
    run_on_files(keys, separator, layout, keys.saved, "Separated", keys.toolkits)


def run_on_files(
    keys: DatasetKeys,
    runner: Runner,
    layout: Layout,
    save: Collection[str],
    did: str,
    manifests: Collection[str] = (),
) -> None:
    """Run a shard and print a summary with the word ``did``. Fail at the end if any input did."""
    with working_on(runner.device):
        summary = separate_files(
            runner,
            keys.input,
            keys.output,
            layout,
            save,
            channel=keys.channel,
            track=keys.track,
            column=keys.column,
            manifests=manifests,
            shard=keys.shard,
            shards=keys.shards,
            overwrite=keys.overwrite,
        )
    print(_describe(keys, summary, did), flush=True)
    if summary.failed > 1:
        raise AudioError(
            f"{summary.failed} files failed; {keys.output / TABLE} lists them. "
            f"The first: {summary.first_cause}"
        )
    if summary.failed:
        raise AudioError(summary.first_cause)
