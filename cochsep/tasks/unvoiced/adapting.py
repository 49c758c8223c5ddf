"""Compare a finished model with the one that it started from, and keep the better.

A changed network needs new SVMs, so its steps cannot be compared by HIT-FA as they are taken.
"""

from cochsep.inference.model import Model
from cochsep.learning.choice import paired_gain
from cochsep.learning.curves import mark_kept
from cochsep.learning.lineage import Stages
from cochsep.scoring.metrics import finite
from cochsep.store.model_folder import StoredModel
from cochsep.tasks.development import development_score
from cochsep.tasks.interface import Fitted, Workspace
from cochsep.tasks.stored import build_model
from cochsep.tasks.unvoiced.scoring import Scorer
from cochsep.tasks.unvoiced.settings import UnvoicedSettings

# One model's weights can stand in for another's only if these settings are the same.
_KIND = ("bank", "pitch", "features", "svm", "tandem", "mask_levels", "tracks", "custom")


def comparable_model(settings: UnvoicedSettings, start: StoredModel | None) -> Model | None:
    """Build ``start``, if it is the kind of model with SVMs that ``settings`` describe."""
    if start is None or start.task != settings.task or settings.custom:
        return None
    own = start.settings(UnvoicedSettings)
    is_alike = all(getattr(settings, name) == getattr(own, name) for name in _KIND)
    return build_model(own, start.parts) if is_alike else None


def heard_before(start: StoredModel) -> Stages:
    """Give the card entries of the data that ``start`` used outside its network, as ``start_*``."""
    stages = ((name, one) for name, one in start.card["data"].items() if one)
    return {f"start_{name}": one for name, one in stages if not name.startswith("network")}


def better_of(fitted: Fitted, start: StoredModel, model: Model, workspace: Workspace) -> Fitted:
    """Keep ``fitted`` if it beats ``start``, which ``model`` holds, and otherwise ``start``."""
    plans, model = fitted.development, model.to(workspace.device)
    before = Scorer(model.bank, plans, None, workspace.cache).of_model(model)
    old = development_score(start.task, plans, lambda: before)
    new = development_score(start.task, plans, lambda: fitted.scores)
    starting, trained = old.measure(), new.measure()
    gains = bool(trained[0] > starting[0] or starting[0].isnan())
    kept = trained if gains else starting
    outcome = {"by": new.name, "score": finite(float(kept[0])), **paired_gain(kept, starting, 1)}
    if network := fitted.record.get("kept", {}).get("network"):
        outcome = {"step": network["step"] if gains else 0, "steps": network["steps"]} | outcome
    record = {**fitted.record, "kept": {"network" if network else "classifier": outcome}}
    if gains:
        return fitted._replace(record=record)
    if network:
        mark_kept(workspace.folder, "network", 0)
    record |= {key: start.card[key] for key in ("solver", "chosen") if key in start.card}
    record["data"] = heard_before(start) | record["data"]
    return Fitted(fitted.settings, start.parts, record, plans, before)
