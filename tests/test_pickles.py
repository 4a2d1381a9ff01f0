"""Pickles of every released format must load whole. ``python -m tests.test_pickles`` adds one."""

import io
import pickle
import pickletools
from pathlib import Path

import joblib
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._gaussian.covariance import estimate
from sklearn_bayesdecision._persistence.saved_form import FORMAT

from .reference import CLASSIFIERS, MIXTURES, PROBABILISTIC, blobs, response, with_holes

FOLDER = Path(__file__).parent / "pickles"


def fitted_cases():
    """Each case is a model, the name of a method, and its arguments."""
    X, y = blobs(24)
    image, mask = np.random.default_rng(0).normal(size=(12, 12)), np.eye(12, dtype=int)
    on_tables = [
        *CLASSIFIERS,
        bd.MinimumRiskClassifier(bd.GaussianBayes(), costs={(0, 1): 3}, priors="uniform"),
        bd.ROCTransformer(bd.GaussianBayes()),
        bd.ZigZagDCT(2),
        bd.DominantCoefficient(),
        bd.PatchExtractor((1, 2), image_shape=(2, 2)),
        bd.GradientDescentRegressor(),
        bd.GaussianBayes(tails=5),
        bd.KernelDensityBayes(),
        bd.StackedBayes(),
    ]
    for estimator in on_tables:
        methods = ("expected_cost", "decision_function", "transform", "predict")
        yield (
            clone(estimator).fit(X, y),
            next(m for m in methods if hasattr(estimator, m)),
            (X[:5],),
        )
    holed, mixed = (
        with_holes(X[:, :2], 0.1),
        np.c_[X[:, :1].astype(object), np.where(X[:, 1] > 0, "a", "b")],
    )
    yield bd.GaussianBayes().partial_fit(holed, y, classes=[0, 1, 2, 3]), "predict_proba", (holed,)
    yield bd.HistogramNaiveBayes(categorical_features=[1]).fit(mixed, y), "predict_proba", (mixed,)
    yield bd.BlockSegmenter(patch_size=2, unlabeled=-1).fit(image, mask), "predict_proba", (image,)
    wide = blobs(12, 260)
    for model in (bd.GaussianBayes(), bd.GaussianBayes("tied"), bd.LeastSquaresLinearClassifier()):
        yield model.fit(*wide), "decision_function", (wide[0][:2] / 2,)
    yield bd.StackedBayes(categorical_features=[1]).fit(mixed, y), "predict_proba", (mixed,)
    halves = np.indices((24, 24))[1] // 12
    noisy = np.random.default_rng(0).normal(halves)
    yield bd.BayesSegmenter().fit(noisy, halves), "predict_proba", (noisy[:8],)
    yield bd.roc_sweep(y == 0, X[:, 0]), "auc_interval", ()


def answers(model):
    names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
    return {
        name: value for name in names if isinstance(value := getattr(model, name, None), np.ndarray)
    }


def small(arrays):
    return {name: array for name, array in arrays.items() if array.size < 10_000}


def through_joblib(model):
    buffer = io.BytesIO()
    joblib.dump(model, buffer)
    return joblib.load(io.BytesIO(buffer.getvalue()))


def through_skops(model):
    saved = skops.io.dumps(model)
    own = [
        name
        for name in skops.io.get_untrusted_types(data=saved)
        if name.startswith("sklearn_bayesdecision.")
    ]
    return skops.io.loads(saved, trusted=own)


@pytest.mark.parametrize(
    "round_trip", [lambda m: pickle.loads(pickle.dumps(m)), through_joblib, through_skops]
)
def test_round_trips(round_trip):
    for model, method, arguments in fitted_cases():
        assert_array_equal(
            getattr(round_trip(model), method)(*arguments), getattr(model, method)(*arguments)
        )


def test_pickles_name_no_private_module():
    saved = pickle.dumps([*fitted_cases(), bd.mean_distance_tiebreak, bd.cost_scorer(None)])
    texts = {text for _, text, _ in pickletools.genops(saved) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("sklearn_bayes")} == {"sklearn_bayesdecision"}


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_released_pickles_load_whole(version):
    for model, method, arguments, result, attributes in pickle.loads(
        (FOLDER / f"format{version}.pkl").read_bytes()
    ):
        if version == 1 and method == "decision_function" and hasattr(model, "predict_proba"):
            method = "predict_log_proba"  # which that release gave for more than two classes
        assert_allclose(getattr(model, method)(*arguments), result, atol=1e-9)
        for name, value in attributes.items():
            if value.dtype.kind == "f":
                assert_allclose(getattr(model, name), value, atol=1e-9)
            else:
                assert_array_equal(getattr(model, name), value)
        if hasattr(model, "merge"):
            assert_array_equal(model.merge(model).classes_, model.classes_)


def saved_states(version):
    return pickle.loads((FOLDER / f"format{version}_states.pkl").read_bytes())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("kind", ["Gaussian", "LeastSquares", "Histogram", "Minimum", "Block"])
def test_released_states_answer_as_they_did(version, kind):
    cases = [case for case in saved_states(version) if kind.encode() in case[1][:90]]
    assert cases
    for name, saved, X, expected in cases:
        loaded = pickle.loads(saved)
        for model in (loaded, pickle.loads(pickle.dumps(loaded))):
            for key, value in expected.items():
                found = getattr(model, key) if key.endswith("_") else getattr(model, key)(X)
                where = f"{key} of {model!r}, {name}"
                if value.dtype.kind == "f":
                    assert_allclose(found, value, rtol=1e-9, atol=1e-9, err_msg=where)
                else:
                    assert_array_equal(found, value, err_msg=where)


def test_a_saved_model_does_not_follow_the_constants_of_estimation(monkeypatch):
    X, y = blobs(45, 6)
    models = [clone(model).fit(X, y) for model in PROBABILISTIC if hasattr(model, "sample")]
    models += [clone(MIXTURES[0]).fit(X, y), bd.GaussianBayes().partial_fit(X, y)]
    saved = [pickle.dumps(model) for model in models]
    expected = [model.predict_proba(X) for model in models]
    monkeypatch.setattr(estimate, "ROWS_PER_FEATURE", 50)
    monkeypatch.setattr(estimate, "VARIANCE_FLOOR", 0.1)
    assert abs(clone(models[0]).fit(X, y).predict_proba(X) - expected[0]).max() > 0.01
    for own, proba in zip(saved, expected):
        assert_array_equal(pickle.loads(own).predict_proba(X), proba)
    test_released_states_answer_as_they_did(1, "Gaussian")


def test_a_released_stream_goes_on():
    X, y = blobs(30, 5)
    for name, saved, _, _ in saved_states(1):
        if name == "unfinished stream" and b"Histogram" not in saved:
            model = pickle.loads(saved).partial_fit(X[20:], y[20:])
            whole = clone(model).partial_fit(X, y, classes=[0, 1, 2, 3])
            assert_allclose(response(model, X), response(whole, X), atol=1e-9)


def test_pickles_name_no_private_attribute():
    for model, _, _ in fitted_cases():
        saved = model.__getstate__()
        assert not [name for name in saved["attributes"] | saved["fitted"] if name[0] == "_"]


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn_bayesdecision._persistence.saved_form.FORMAT", FORMAT + 1)
        saved = pickle.dumps(bd.GaussianBayes().fit(*blobs()))
    with pytest.raises(ValueError, match="newer release"):
        pickle.loads(saved)


if __name__ == "__main__":
    records = [
        (m, method, args, getattr(m, method)(*args), small(answers(m)))
        for m, method, args in fitted_cases()
    ]
    with open(FOLDER / f"format{FORMAT}.pkl", "xb") as file:
        pickle.dump(records, file, protocol=4)
