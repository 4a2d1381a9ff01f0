"""Linear regression by full-batch gradient descent."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, check_X_y

from .._base import Estimator, atomic
from .._data.parameters import flag, floats, integer, number
from .._data.rows import Table
from .._data.tables import as_numbers, as_table, read_finite_table
from .._gaussian.linalg import rounding_tolerance, square_root
from .._gaussian.moments import TiedMoments
from .._gaussian.summarise import refuse_unsquarable, summarise
from .._runtime.arrays import EPS, Array


class GradientDescentRegressor(RegressorMixin, Estimator):
    """Linear regression by full-batch gradient descent [1]_ on the mean squared error.

    Parameters
    ----------
    step_size : "auto" or float, default="auto"
        A number gives the textbook update ``w -= step_size * gradient``; one that would diverge
        is an error that names the largest stable step. ``"auto"`` descends in whitened
        coordinates, where the columns' units and correlations do not slow it.
    tol : float, default=1e-8
        Stop when the gradient's norm is under this. With ``step_size="auto"`` that is the
        gradient in whitened coordinates, relative to the spread of ``y``.
    max_iter : int, default=100_000
    initial_weights : array-like of shape (fit_intercept + n_features,), optional
        The intercept first. Zeros by default.
    fit_intercept : bool, default=True

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    loss_curve_ : ndarray of shape (n_steps + 1,)
        The mean squared error at the start and after each step.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only after a fit on a DataFrame with text column names.

    See Also
    --------
    LeastSquaresLinearClassifier : Least squares on class labels, in closed form.

    References
    ----------
    .. [1] S. Boyd and L. Vandenberghe, "Convex Optimization", Cambridge University Press, 2004,
       chapter 9.

    Examples
    --------
    >>> from sklearn_bayesdecision import GradientDescentRegressor
    >>> model = GradientDescentRegressor().fit([[100], [200], [300]], [3, 5, 7])
    >>> round(model.intercept_, 4), model.coef_.round(4)
    (1.0, array([0.02]))
    """

    def __init__(
        self,
        *,
        step_size: str | float = "auto",
        tol: float = 1e-8,
        max_iter: int = 100_000,
        initial_weights: ArrayLike | None = None,
        fit_intercept: bool = True,
    ) -> None:
        self.step_size = step_size
        self.tol = tol
        self.max_iter = max_iter
        self.initial_weights = initial_weights
        self.fit_intercept = fit_intercept

    @atomic
    def fit(self, X: Any, y: Any) -> Self:
        """Descend from ``initial_weights``. The rows are read once; a step costs O(n_features^2).

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        step_size = number("step_size", self.step_size, words=["auto"])
        if step_size == 0:
            raise ValueError("step_size must be above 0.")
        tol, max_iter = number("tol", self.tol), integer("max_iter", self.max_iter)
        flag("fit_intercept", self.fit_intercept)
        X, y = check_X_y(read_finite_table(self, X, reset=True), y, y_numeric=True)
        start = self.initial_weights
        weights = (
            np.zeros(X.shape[1] + self.fit_intercept)
            if start is None
            else self._checked_weights(start, X, "initial_weights")
        )

        loss = _SquaredError(X, y, self.fit_intercept)
        if step_size == "auto":
            # A whole step would be Newton's; half of one leaves a curve to look at.
            axes, step_size, tol = loss.whitening_axes(), 0.25, tol * loss.scale
        else:
            axes = np.eye(len(weights))
            if step_size >= (limit := 1 / np.linalg.norm(loss.design, 2) ** 2):
                raise ValueError(
                    f"step_size={step_size:g} diverges on these data: the largest stable step size "
                    f"is just under {limit:.6g}. Use a smaller one, or 'auto'."
                )
        weights, self.loss_curve_, converged = loss.descend(weights, axes, step_size, tol, max_iter)
        self.n_iter_ = len(self.loss_curve_) - 1
        self.intercept_ = float(weights[0]) if self.fit_intercept else 0.0
        self.coef_ = weights[int(self.fit_intercept) :]
        if not converged:
            warnings.warn(
                f"Gradient descent did not converge in {max_iter} steps. Raise max_iter, scale the "
                "columns, or use step_size='auto'.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self

    def _checked_weights(self, weights: Any, X: Array, name: str = "weights") -> Array:
        weights, size = floats(name, weights), X.shape[1] + self.fit_intercept
        if weights.shape != (size,):
            raise ValueError(
                f"{name} must have shape ({size},), with any intercept first; got {weights.shape}."
            )
        return weights

    def gradient(self, X: ArrayLike, y: ArrayLike, weights: ArrayLike) -> Array:
        """Compute the gradient of the mean squared error. It needs no fit.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        weights : array-like of shape (fit_intercept + n_features,)
            The intercept first.

        Returns
        -------
        ndarray of the shape of ``weights``
        """
        rows, targets = check_X_y(as_numbers(as_table(X)), y, dtype=np.float64, y_numeric=True)
        design = np.column_stack([np.ones(len(rows)), rows]) if self.fit_intercept else rows
        return 2 * (design @ self._checked_weights(weights, rows) - targets) @ design / len(rows)

    def predict(self, X: ArrayLike) -> Array:
        """Evaluate the fitted line.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        check_is_fitted(self)
        return read_finite_table(self, X, reset=False) @ self.coef_ + self.intercept_


class _SquaredError:
    """The mean squared error as ``|design @ w - target|^2``, in a few rows made from moments."""

    def __init__(self, X: Array, y: Array, fit_intercept: bool) -> None:
        both = np.column_stack([X, y.astype(np.float64)])
        moments = summarise(
            Table(both, np.zeros(len(y), np.uint8), None, 1), TiedMoments, as_matrices=True
        )
        refuse_unsquarable(moments)
        means, covariance = moments.means[0], moments.scatter[0] / len(y)
        spread = np.sqrt(covariance.diagonal().clip(0))
        spread[spread <= EPS * abs(means)] = 0.0
        unit = np.where(spread > 0, spread, np.inf)
        root = square_root(covariance / np.outer(unit, unit), rounding_tolerance(len(means)))[0]
        rows = np.vstack([means, root.T * spread])
        self.fit_intercept, self.target = fit_intercept, rows[:, -1]
        self.design = (
            np.column_stack([np.eye(len(rows), 1), rows[:, :-1]]) if fit_intercept else rows[:, :-1]
        )
        self.scale = spread[-1] or abs(means[-1]) or 1.0

    def whitening_axes(self) -> Array:
        """Directions in weight space along which the loss is a round bowl."""
        axes = np.eye(self.design.shape[1])
        if self.fit_intercept:
            axes[0, 1:] = -self.design[0, 1:]  # move the intercept so that the means stay fitted
        lengths = np.linalg.norm(self.design @ axes, axis=0)
        axes /= np.where(lengths > 0, lengths, np.inf)
        _, stretches, directions = np.linalg.svd(self.design @ axes, full_matrices=False)
        keep = stretches > 1e-10
        return axes @ directions[keep].T / stretches[keep]

    def descend(
        self, start: Array, axes: Array, step_size: float, tol: float, max_iter: int
    ) -> tuple[Array, Array, bool]:
        design, position = self.design @ axes, np.zeros(axes.shape[1])
        residual = self.design @ start - self.target
        losses, gradient = [residual @ residual], 2 * residual @ design
        for _ in range(max_iter):
            position -= step_size * gradient
            residual -= step_size * (design @ gradient)
            losses.append(residual @ residual)
            gradient = 2 * residual @ design
            if converged := bool(gradient @ gradient <= tol**2):
                break
        return start + axes @ position, np.array(losses), converged
