"""StackedBayes as an estimator."""

from typing import Any, ClassVar, Self

from numpy.typing import ArrayLike

from .._base import atomic
from .._data.sample import read_sample
from .._data.tables import checked_table
from .._kernel.classifier import SampledClassifier
from .._runtime.arrays import Array, spread_out
from .._runtime.chunks import with_blas_limit
from .columns import ColumnReader, find_columns
from .given import named_estimators
from .members import DEFAULT_NAMES
from .splits import checked_cv, split_tables
from .training import SAMPLE_ROWS, Training


class StackedBayes(SampledClassifier):
    """Several Bayes models of a table as it comes, pooled into one calibrated posterior.

    Columns may hold numbers on any scale, text, categories, booleans, dates, durations, ids and
    missing values. Gross outliers do no harm. The members are adaptive histograms, a Gaussian
    process, a kernel Fisher discriminant, a Parzen rule and Student-t classes. Their log
    likelihoods are added with the non-negative weights that best predict held-out rows.

    The weights are chosen on at most 20,000 rows, and one pass then takes in the others.

    Parameters
    ----------
    estimators : list of classifiers or of (name, classifier) pairs, optional
        Members in place of the default ones. Each needs ``predict_proba``, and gets standardised
        numbers with no missing values. With Dask they are fitted on the sample alone.
    cv : int, splitter or list of (train, test) pairs, default=5
        How rows are held out. A number makes that many folds of ``groups``, or of the rows for
        ``estimators``. The default members need no folds without groups: they leave out one row at
        a time, in closed form. Other splits cost one more fit each.
    priors : None, "uniform", array-like of shape (n_classes,) or mapping, default=None
        By default the classes' shares of the weight.
    categorical_features : "all", or names, indices or a boolean mask of columns, optional
        Numeric columns that hold codes. Text, category and boolean columns are always categorical.
    random_state : int, RandomState or None, default=0
        Draws the sample and the histograms' cuts. Given it, the fit depends on neither the order of
        the rows nor the number of threads.
    verbose : bool, default=False
        Whether ``fit`` prints each stage.

    Attributes
    ----------
    weights_ : dict of str to float
        Each member's share of the pool. They sum to 1, unless all are 0 because no member
        predicts better than the priors do.
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    explain_baseline_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)

    See Also
    --------
    MinimumRiskClassifier : Turns the posteriors into the decisions of least cost.
    EvidenceDisplay : Draws what each column adds to one decision.
    KernelDensityBayes : The Parzen rule alone.

    Notes
    -----
    The pool is no density of the rows: ``class_log_likelihood`` gives log p(x | class) / p(x).

    References
    ----------
    D. Wolpert, "Stacked generalization", 1992.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn_bayesdecision import StackedBayes
    >>> X = pd.DataFrame({"plan": ["basic", "plus", None] * 20, "calls": range(60)})
    >>> y = (X.plan == "basic") & (X.calls > 20)
    >>> model = StackedBayes().fit(X, y)
    >>> model.predict(pd.DataFrame({"plan": ["basic", "plus"], "calls": [50, 50]})).tolist()
    [True, False]
    """

    _saved: ClassVar = {"reader": "_reader"}

    _reader: ColumnReader

    def __init__(
        self,
        estimators: Any = None,
        *,
        cv: Any = 5,
        priors: Any = None,
        categorical_features: Any = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.priors = priors
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the members and their weights.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A pandas, polars or Dask DataFrame, an array, a Dask array or a sparse matrix.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Frequencies: 2 is the row twice, and 0 is no row.
        groups : array-like of shape (n_samples,), optional
            Rows of one group, such as one patient's visits, are held out together.

        Returns
        -------
        self
        """
        named = None if self.estimators is None else named_estimators(self.estimators)
        cv, seed = checked_cv(self.cv), self._seed()
        given = read_sample(self, X, y, sample_weight, reset=True)
        self._check_classes(given.classes)
        self._report("reading the table")
        reader = find_columns(given, self.categorical_features)
        rows = given.rows(given.classes, reader)
        splits = None
        if groups is not None or not isinstance(cv, int):
            splits = split_tables(cv, X, rows, groups, 4 * SAMPLE_ROWS)
        estimators = None if named is None else list(named.values())
        training = Training(
            reader, estimators, cv if isinstance(cv, int) else 0, seed, self._report
        )
        model, weights, class_weights = with_blas_limit(lambda: training.run(rows, splits))

        self._reader = reader.keeping(model.encoder.sources)
        self._store_density(given.classes, class_weights, model)
        shares = weights / (weights.sum() or 1)
        self.weights_ = dict(zip(named or DEFAULT_NAMES, shares.tolist()))
        self._report(", ".join(f"{name} {share:.2f}" for name, share in self.weights_.items()))
        return self

    def _report(self, stage: str) -> None:
        if self.verbose:
            print(f"StackedBayes: {stage}", flush=True)

    def _read(self, X: Any) -> Array:
        return self._reader(checked_table(self, X, reset=False))

    def discriminant(self) -> None:
        """Give None, since columns need encoding before the model can score them."""

    def explain(self, X: ArrayLike) -> Array:
        """Split each class's score into what each column adds to it.

        The sum over the columns, plus ``explain_baseline_``, gives ``predict_proba`` through a
        softmax. So only differences between classes have a meaning. Interacting columns share
        their joint effect. An unseen category adds 0. So does a missing value, unless the fit found
        that being missing from its column is evidence.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes, n_features)
        """
        rule, used, n_columns = self._model, self._reader.used, self.n_features_in_
        chunk_rows = rule.chunk_rows // len(used) + 1
        return self._map_rows(
            X, lambda x: spread_out(rule.evidence(x), used, n_columns), chunk_rows
        )
