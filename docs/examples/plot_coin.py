"""
A biased coin and unreliable reports
====================================

A coin shows heads 30% of the time, and each of n reporters lies about it 25% of the time. The
maximum-likelihood estimate of the bias is the share of heads, which is what ``priors_`` holds. The
best guess is heads when the reports outweigh the prior odds.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import binom

from sklearn_bayesdecision import HistogramNaiveBayes

bias, lie, rng = 0.3, 0.25, np.random.default_rng(0)
heads = rng.random(40_000) < bias
reports = heads[:, None] ^ (rng.random((len(heads), 11)) < lie)
train, test = slice(0, 20_000), slice(20_000, None)

counts, learnt, exact = range(1, 12), [], []
for n in counts:
    model = HistogramNaiveBayes(alpha=0, categorical_features="all").fit(
        reports[train, :n], heads[train]
    )
    learnt.append(1 - model.score(reports[test, :n], heads[test]))
    said_heads = np.arange(n + 1)
    joint = [(1 - bias) * binom.pmf(said_heads, n, lie), bias * binom.pmf(said_heads, n, 1 - lie)]
    exact.append(np.minimum(*joint).sum())
    needed = model.predict(np.tri(n + 1, n, -1, dtype=bool)).argmax()
    print(f"{n:2} reports: guess heads if at least {needed} say so")
print(f"maximum-likelihood bias: {model.priors_[1]:.4f}")

_, ax = plt.subplots(layout="constrained")
ax.plot(counts, exact, color="#0072B2", label="Bayes error")
ax.plot(counts, learnt, "o", color="#E69F00", label="Learnt rule, held out")
ax.set(xlabel="Number of reports", ylabel="Error")
ax.legend()
plt.show()
