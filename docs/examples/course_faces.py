"""
Eigenfaces and nearest neighbours
=================================

Tell who wears sunglasses from a few principal components, and rebuild faces from them.
"""

import course
import matplotlib.pyplot as plt
import numpy as np
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sklearn_bayesdecision import mean_distance_tiebreak

folder = course.folder("faces")
train, test = (np.loadtxt(folder / f"face_{part}_data_960.txt") for part in ("train", "test"))
X, y = train[:, :-1], train[:, -1]

pca = PCA().fit(X)
explained = pca.explained_variance_ratio_.cumsum()
n_kept = explained.searchsorted(0.9) + 1
_, ax = plt.subplots(layout="constrained")
ax.plot(np.arange(1, len(explained) + 1), explained)
ax.plot(n_kept, explained[n_kept - 1], "o")
ax.set(
    xlabel="Components", ylabel="Share of the variance", title=f"{n_kept} components explain 90%"
)

for k in (1, 3, 5, 7):
    neighbours = KNeighborsClassifier(k, weights=mean_distance_tiebreak)
    model = make_pipeline(PCA(n_kept, svd_solver="full"), neighbours).fit(X, y)
    print(f"k = {k}: {np.sum(model.predict(test[:, :-1]) != test[:, -1])} of {len(test)} wrong")

# %%
# Back-projection from the first components.
rows = {"Eigenfaces": pca.components_[:5], "Original": X[:5]}
for n in (10, 50, 100):
    rebuilt = pca.transform(X[:5])[:, :n] @ pca.components_[:n] + pca.mean_
    rows[f"{n} components"] = rebuilt
    print(f"{n} components: RMSE {np.sqrt(np.mean((rebuilt - X[:5]) ** 2)):.4f}")
_, axes = plt.subplots(5, 5, figsize=(7, 7), layout="constrained")
for row, (name, faces) in zip(axes, rows.items()):
    row[0].set_ylabel(name)
    for ax, face in zip(row, faces):
        ax.imshow(face.reshape(30, 32), cmap="gray")
        ax.set(xticks=[], yticks=[])
plt.show()
