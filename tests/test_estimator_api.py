"""scikit-learn's conventions, including those that its own suite leaves out."""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import sklearn_bayesdecision as bd

from .reference import CLASSIFIERS, blobs, response, run_python

TRANSFORMERS = [
    bd.GaussianBayes(),
    bd.ROCTransformer(),
    bd.ROCTransformer(bd.GaussianBayes()),
    bd.ROCTransformer(output="decisions"),
    bd.ZigZagDCT((1, -1)),
    bd.PatchExtractor((1, 1), image_shape=(1, -1)),
    bd.DominantCoefficient(),
]
ON_TABLES = [
    *TRANSFORMERS,
    bd.GaussianBayes("tied"),
    bd.GaussianBayes("diag"),
    bd.HistogramNaiveBayes(),
    bd.HistogramNaiveBayes(binning="per_class"),
    bd.LeastSquaresLinearClassifier(),
    bd.GaussianMixtureBayes(),
    bd.GaussianBayesCV(),
    bd.MinimumRiskClassifier(bd.GaussianBayes()),
    bd.GradientDescentRegressor(),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("estimator", ON_TABLES, ids=repr)
def test_the_whole_suite_passes_with_no_expected_failure(estimator):
    results = estimator_checks.check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize("estimator", ON_TABLES, ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names", "ignore:X has feature")
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_output_containers_and_names(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


def _parameters():
    for estimator in {type(e): e for e in ON_TABLES}.values():
        for name in estimator.get_params(deep=False):
            if name not in ("estimator", "verbose", "reject_label"):
                yield pytest.param(estimator, name, id=f"{type(estimator).__name__}.{name}")


@pytest.mark.parametrize(("estimator", "name"), list(_parameters()))
def test_a_nonsense_parameter_is_refused_by_name(estimator, name):
    X, y = blobs(60)
    model = clone(estimator).set_params(**{name: "nonsense"})
    if name == "reject_cost":
        model.set_params(reject_label=-1)
    # scikit-learn's own check of a seed does not name the parameter.
    with pytest.raises(ValueError, match="to seed" if name == "random_state" else rf"\b{name}\b"):
        model.fit(X, y)


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_a_failed_fit_leaves_the_model_as_it_was(estimator):
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = clone(estimator).fit(frame, y)
    before = response(model, frame)
    bad = frame.copy()
    bad.iloc[7, 1] = np.inf
    methods = [model.fit, *([model.partial_fit] if hasattr(model, "partial_fit") else [])]
    for method in methods:
        for rows, labels in [(bad, y + 5), (bad.iloc[:, :2], y), (frame, y[1:]), (frame, y + 0.5)]:
            with pytest.raises(ValueError, match=r"infinity|feature|samples|continuous"):
                method(rows, labels)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.feature_names_in_, list("abcd"))
    assert_array_equal(response(model, frame), before)


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_an_unfitted_model_says_so(estimator):
    model = clone(estimator)
    with pytest.raises(NotFittedError):
        model.predict([[0.0]])
    assert not [
        name for name in dir(model) if re.fullmatch("[a-z].*_", name) and hasattr(model, name)
    ]


def test_set_params_does_not_change_a_fitted_model():
    X, y = blobs()
    model = bd.GaussianBayes().partial_fit(X, y).set_params(shrinkage=0.9, priors=[0.8, 0.1, 0.1])
    assert_allclose(model.predict_proba(X), bd.GaussianBayes().fit(X, y).predict_proba(X))


@pytest.mark.parametrize(
    "name", sorted(set(bd.__all__) - {"AUCComparison", "ROCPoint", "CostScorer", "PixelScorer"})
)
def test_docstring_examples(name):
    examples = doctest.DocTestParser().get_doctest(
        inspect.getdoc(getattr(bd, name)), {}, name, None, 0
    )
    result = doctest.DocTestRunner().run(examples)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *sorted(f"docs/{p.name}" for p in (Path(__file__).parents[1] / "docs").glob("*.md")),
    ],
)
def test_the_python_in_the_docs_runs(page, tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / page).read_text()
    blocks = re.findall(r"^```python\n(.*?)^```", text, flags=re.S | re.M)
    assert len(blocks) == text.count("```py"), "every block of Python must be marked to be run"
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {"__name__": "__main__"})


@pytest.mark.parametrize("name", bd.__all__)
def test_the_source_of_a_public_name_can_be_shown(name):
    assert re.search(rf"^(class|def) {name}\b", inspect.getsource(getattr(bd, name)), re.M)


@pytest.mark.parametrize("estimator", CLASSIFIERS, ids=repr)
def test_fitted_attributes_are_stored_and_follow_a_refit(estimator):
    X, y = blobs()
    model = clone(estimator).fit(X, y)
    names = [n for n in dir(model) if re.fullmatch("[a-z].*_", n) and hasattr(model, n)]
    assert all(getattr(model, name) is getattr(model, name) for name in names)
    model, fresh = model.fit(X[:99, :3], y[:99]), clone(estimator).fit(X[:99, :3], y[:99])
    for name in names:
        if isinstance(getattr(fresh, name), np.ndarray):
            assert_array_equal(getattr(model, name), getattr(fresh, name))


def test_the_core_needs_no_extra_and_names_a_missing_one():
    output = run_python("""
        import sys
        for extra in ("matplotlib", "dask", "pandas", "polars", "skimage", "PIL"):
            sys.modules[extra] = None
        import sklearn_bayesdecision as bd
        for extra in ("pandas", "polars"):
            del sys.modules[extra]
        print(bd.GaussianBayes().fit([[0], [1], [5], [6]], [0, 0, 1, 1]).predict([[7]]))
        try:
            bd.ROCDisplay.from_predictions([0, 1], [0, 1])
        except ImportError as error:
            print(error)
    """)
    assert output.startswith("[1]")
    assert "pip install matplotlib" in output
