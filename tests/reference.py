"""Test data, and slow, obvious versions of the fast paths."""

import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_normal
from threadpoolctl import threadpool_limits

import sklearn_bayesdecision as bd

KINDS = ["full", "tied", "diag"]
GAUSSIAN = [bd.GaussianBayes(kind) for kind in KINDS]
HISTOGRAMS = [bd.HistogramNaiveBayes(), bd.HistogramNaiveBayes(5, binning="per_class")]
MIXTURES = [bd.GaussianMixtureBayes(2, covariance_type=kind, random_state=0) for kind in KINDS]
SMALL_SEARCH = bd.GaussianBayesCV(shrinkages=["auto", 0.1], poolings=[0.0], cv=3)
PROBABILISTIC = [*GAUSSIAN, *HISTOGRAMS, *MIXTURES, SMALL_SEARCH]
CLASSIFIERS = [*PROBABILISTIC, bd.LeastSquaresLinearClassifier()]


def blobs(n=300, d=4, k=3, seed=0):
    """Well-conditioned classes with different means and covariances."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.arange(n) % k)
    X = np.empty((n, d))
    for label in range(k):
        mixing = np.eye(d) + 0.3 * rng.standard_normal((d, d)) / np.sqrt(d)
        X[y == label] = rng.standard_normal(((y == label).sum(), d)) @ mixing
        X[y == label] += rng.normal(0, 2 / np.sqrt(d), d)
    return X, y


def shifted_classes(sizes, d, shift, seed=0):
    """Round classes of these sizes, each ``shift`` further along every axis."""
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(seed).normal(size=(len(y), d)) + shift * y[:, None], y


def with_holes(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def response(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.decision_function(X)


def full_covariances(model):
    """A GaussianBayes's covariances as (K, d, d), whatever its type."""
    (k, d), covariances = model.means_.shape, model.covariances_
    if model.covariance_type == "diag":
        return covariances[:, :, None] * np.eye(d)
    return np.broadcast_to(covariances, (k, d, d))


def marginal_log_density(X, mean, covariance):
    """Row by row, over the features that are not NaN."""
    return np.array(
        [
            multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)]).logpdf(row[seen])
            if seen.any()
            else 0.0
            for row, seen in zip(X, ~np.isnan(X))
        ]
    )


def gaussian_log_likelihood(model, X):
    pairs = zip(model.means_, full_covariances(model))
    return np.column_stack([marginal_log_density(X, *pair) for pair in pairs])


def gaussian_proba(model, X):
    return softmax(gaussian_log_likelihood(model, X) + np.log(model.priors_), axis=1)


def textbook_em(X, y, tied, steps=100):
    """Means and covariances of rows with holes, one row at a time."""
    classes, d = np.unique(y), X.shape[1]
    means = np.array([np.nanmean(X[y == k], axis=0) for k in classes])
    covariances = np.array([np.eye(d)] * len(classes))
    for _ in range(steps):
        for k in classes:
            filled, extra, cov = X[y == k].copy(), np.zeros((d, d)), covariances[k]
            for row in filled:
                m = np.isnan(row)
                slope = cov[np.ix_(m, ~m)] @ np.linalg.inv(cov[np.ix_(~m, ~m)])
                row[m] = means[k, m] + slope @ (row[~m] - means[k, ~m])
                extra[np.ix_(m, m)] += cov[np.ix_(m, m)] - slope @ cov[np.ix_(~m, m)]
            means[k] = filled.mean(axis=0)
            covariances[k] = np.cov(filled.T, ddof=0) + extra / len(filled)
        if tied:
            covariances[:] = np.average(covariances, axis=0, weights=np.bincount(y))
    return means, covariances


def pair_counting_auc(positive, scores, weights=None):
    weights = np.ones(len(scores)) if weights is None else weights
    a, b = scores[positive][:, None], scores[~positive]
    return np.average(
        (a > b) + 0.5 * (a == b), weights=np.outer(weights[positive], weights[~positive])
    )


def working_megabytes(call):
    with threadpool_limits(2):
        tracemalloc.start()
        result = call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return (peak - getattr(result, "nbytes", 0)) / 1e6


def run_python(script):
    """Run a script in a new interpreter, and give its output."""
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout
