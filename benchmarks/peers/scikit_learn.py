"""scikit-learn at its fastest settings."""

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as LDA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis as QDA
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KBinsDiscretizer

N_BINS = 16
RIDGE = 1e-3


def binned() -> Pipeline:
    bins = KBinsDiscretizer(N_BINS, encode="ordinal", strategy="uniform", subsample=None)
    return make_pipeline(bins, CategoricalNB(min_categories=N_BINS))


MODELS = {
    "full": {"QDA(eigen)": lambda: QDA(solver="eigen")},
    "tied": {"LDA(lsqr)": lambda: LDA(solver="lsqr"), "LDA(eigen)": lambda: LDA(solver="eigen")},
    "diag": {"GaussianNB": lambda: GaussianNB(var_smoothing=0)},
    "histogram": {"KBins + CategoricalNB": binned},
    "least squares": {"RidgeClassifier": lambda: RidgeClassifier(RIDGE, solver="cholesky")},
}
