import inspect
import sys
import types

import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from cochsep.errors import ConfigError, DependencyError, ModelError
from cochsep.settings import SvmSettings
from cochsep.svm.grid_search import choose_solver
from tests.svm.problems import CPU, fit_bank, rings


class StandIn:
    """LIBSVM behind the keywords, attributes and silences of cuML 26.10's SVC."""

    quirk, built = None, ()

    def __init__(
        self,
        *,
        C=1.0,
        kernel="rbf",
        gamma="scale",
        tol=1e-3,
        max_iter=-1,
        output_type=None,
        cache_size=1024,
    ):
        StandIn.built += ((C, gamma, cache_size),)
        assert output_type == "numpy", "cuML would return CuPy arrays"
        self.max_iter = max_iter
        self.inner = SVC(
            C=C, kernel=kernel, gamma=gamma, tol=tol, max_iter=20 if self.quirk == "stalls" else -1
        )

    def fit(self, x, y):
        self.inner.fit(x, y)  # One class raises ValueError here, as in cuML.
        self.support_vectors_ = np.asfortranarray(self.inner.support_vectors_, np.float32)
        self.dual_coef_ = np.asfortranarray(self.inner.dual_coef_, np.float32)
        self.intercept_ = self.inner.intercept_.astype(np.float32)
        self.n_iter_ = self.max_iter if self.quirk == "runs out" else self.inner.n_iter_
        self.fit_status_ = 0
        if self.quirk == "no support":
            self.support_vectors_, self.dual_coef_ = np.zeros((0, 0)), np.zeros((1, 0))
            self.intercept_ = np.array([-0.25])
        return self


@pytest.fixture(autouse=True)
def _a_gpus_memory(monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (70 * 2**30, 80 * 2**30))


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(StandIn, "built", ())
    monkeypatch.setitem(sys.modules, "cuml", types.ModuleType("cuml"))
    monkeypatch.setitem(sys.modules, "cuml.svm", types.SimpleNamespace(SVC=StandIn))
    return lambda quirk: monkeypatch.setattr(StandIn, "quirk", quirk)


def fit(units, device=CPU, **keys):
    settings = SvmSettings(**{"C": 2, "gamma": 0.5, "folds": 4} | keys)
    solver = choose_solver(settings, 0, torch.device("cuda"))[1]  # The stand-in needs no GPU.
    return fit_bank(units, settings, solver, device)


def scikit_decisions(units, channel):
    x = StandardScaler().fit_transform(units.features[channel].double())
    return SVC(C=2, gamma=0.5).fit(x, units.labels[channel]).decision_function(x)


@pytest.mark.parametrize("solver", ["libsvm", "cuml"])
def test_torch_predictor_gives_scikit_learns_decisions(stand_in, solver):
    units = rings()
    units = units._replace(features=units.features * torch.tensor([100, 0.01, 1]) + 5)
    decisions = fit(units, solver=solver).bank(units.features)
    # Two runs of the solver agree to its stopping tolerance of 1e-3.
    np.testing.assert_allclose(decisions, [scikit_decisions(units, c) for c in (0, 1)], atol=5e-3)


def test_search_chooses_what_scikit_learns_does():
    units, grid = rings(), {"C": [0.01, 3.0], "gamma": [0.001, 0.3, 100.0]}
    bank, cost, _ = fit(units, solver="libsvm", **grid)
    for channel in (0, 1):
        search = GridSearchCV(SVC(), grid, cv=PredefinedSplit(units.folds[:, 0].numpy()))
        search.fit(StandardScaler().fit_transform(units.features[channel]), units.labels[channel])
        chosen = {"C": cost[channel].item(), "gamma": bank.gamma[channel].item()}
        assert chosen == pytest.approx(search.best_params_)


@pytest.mark.parametrize("solver", ["compact", "libsvm", "cuml"])
def test_channels_with_one_class_or_constant_features_train(stand_in, solver):
    units = rings(120, channels=4)
    units.labels[0], units.labels[1] = False, True
    units.features[2], units.labels[2] = 0.1, torch.arange(120) < 20
    decisions = fit(units, solver=solver, C=[1, 2]).bank(units.features)
    assert (decisions[[0, 2]] < 0).all()
    assert (decisions[1] > 0).all()
    assert ((decisions[3] > 0) == units.labels[3]).float().mean() > 0.85


def test_cuml_fits_only_what_the_batched_search_chose_unless_the_search_is_exact(stand_in):
    units, grid = rings(), {"C": [0.01, 3.0], "gamma": [0.001, 0.3]}
    bank, cost, accuracy = fit(units, solver="auto", **grid)
    assert accuracy.equal(fit(units, solver="compact", **grid).accuracy)
    assert [one[:2] for one in StandIn.built] == [
        *zip(cost.tolist(), bank.gamma.tolist(), strict=True)
    ]
    alone = fit(units, solver="libsvm", C=cost[0].item(), gamma=bank.gamma[0].item()).bank
    torch.testing.assert_close(bank(units.features)[0], alone(units.features)[0], atol=5e-3, rtol=0)
    fit(units, solver="auto", search="exact", **grid)
    assert len(StandIn.built) == 2 + 2 * (4 * 4 + 1)
    with pytest.raises(ConfigError, match=r"search=exact needs"):
        choose_solver(SvmSettings(search="exact"), 0, CPU)


@pytest.mark.parametrize(("free_gib", "cache_mib"), [(6, 3072), (70, 8000)])
def test_cumls_cache_is_half_the_free_memory_and_under_2_to_the_31_floats(
    stand_in, monkeypatch, free_gib, cache_mib
):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free_gib * 2**30, 0))
    fit(rings(), solver="cuml")
    assert {one[2] for one in StandIn.built} == {cache_mib}


def test_empty_support_gives_the_intercept(stand_in):
    stand_in("no support")
    assert (fit(rings(), solver="cuml").bank(rings().features) == -0.25).all()


@pytest.mark.filterwarnings("ignore:Solver terminated early")
@pytest.mark.parametrize("quirk", ["stalls", "runs out"])
def test_silent_non_convergence_is_an_error(stand_in, quirk):
    stand_in(quirk)
    with pytest.raises(ModelError, match="did not converge"):
        fit(rings(), solver="cuml")


def test_auto_takes_cuml_only_on_cuda_and_when_it_loads(stand_in, monkeypatch):
    cuda = torch.device("cuda")
    assert [choose_solver(SvmSettings(), 0, device)[0] for device in (cuda, CPU)] == [
        "cuml",
        "compact",
    ]
    monkeypatch.setitem(sys.modules, "cuml.svm", None)
    assert choose_solver(SvmSettings(), 0, cuda)[0] == "compact"
    with pytest.raises(DependencyError, match="cuml extra"):
        choose_solver(SvmSettings(solver="cuml"), 0, cuda)


def test_cuml_is_refused_on_the_cpu_although_it_loads(stand_in):
    with pytest.raises(ConfigError, match="needs a GPU"):
        choose_solver(SvmSettings(solver="cuml"), 0, CPU)


def test_the_adapter_suits_the_real_cuml(monkeypatch):
    """All but the fit itself, which needs a GPU. ``.ci/cuml`` runs this."""
    real = pytest.importorskip("cuml.svm").SVC
    built = []

    def fit_elsewhere(self, x, y):
        built.append(self)
        assert (type(x), x.dtype, y.dtype) == (np.ndarray, np.float32, np.int32)
        return StandIn(C=self.C, gamma=self.gamma, output_type=self.output_type).fit(x, y)

    inspect.signature(real.fit).bind(None, None, None)
    monkeypatch.setattr(real, "fit", fit_elsewhere)
    fit(rings(), solver="cuml")
    asked = {"C": 2, "gamma": 0.5, "kernel": "rbf", "tol": 1e-3, "output_type": "numpy"}
    assert asked.items() <= built[0].get_params().items()
    for name in ("dual_coef_", "support_vectors_", "intercept_", "n_iter_"):
        assert f"\n    {name} :" in real.__doc__ or name in dir(real), name


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_real_cuml_gives_scikit_learns_decisions():
    pytest.importorskip("cuml")
    units = rings()
    decisions = fit(units, torch.device("cuda"), solver="cuml").bank(units.features.cuda())
    np.testing.assert_allclose(
        decisions.cpu(), [scikit_decisions(units, c) for c in (0, 1)], atol=2e-2
    )
