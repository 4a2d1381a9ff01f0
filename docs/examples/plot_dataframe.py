"""
A DataFrame with missing values, text and unequal costs
=======================================================

The table is synthetic. It needs no imputer and no encoder. A missed default costs eight times as
much as a loan refused in error, and a case can go to review for a fixed cost.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import train_test_split

import sklearn_bayesdecision as bd

rng = np.random.default_rng(0)
defaults = rng.random(8000) < 0.15
loans = pd.DataFrame(
    {
        "income": rng.lognormal(10.8 - 0.4 * defaults, 0.4),
        "debt share": rng.beta(2 + 2 * defaults, 5),
        "housing": np.array(["owns", "mortgage", "rents"])[rng.binomial(2, 0.4 + 0.3 * defaults)],
    }
).mask(rng.random((8000, 3)) < 0.1)
X, X_test, y, y_test = train_test_split(
    loans, np.where(defaults, "default", "repaid"), random_state=0
)
print(X.head(), end="\n\n")

model, costs = bd.HistogramNaiveBayes().fit(X, y), {("default", "repaid"): 8}
rules = {
    "most probable class": model,
    "least cost": bd.MinimumRiskClassifier(FrozenEstimator(model), costs=costs).fit(X, y),
    "least cost, or review": bd.MinimumRiskClassifier(
        FrozenEstimator(model), costs=costs, reject_cost=0.4, reject_label="review"
    ).fit(X, y),
}
for name, rule in rules.items():
    print(f"{name}: mean cost {-bd.cost_scorer(costs)(rule, X_test, y_test):.3f}")

_, axes = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
bd.ClassDensityDisplay.from_estimator(model, features="debt share", ax=axes[0])
bd.ClassDensityDisplay.from_estimator(model, features="housing", ax=axes[1])
bd.ROCDisplay.from_estimator(
    model, X_test, y_test, pos_label="default", name="Default", hull=True, interval=True, ax=axes[2]
)
plt.show()
