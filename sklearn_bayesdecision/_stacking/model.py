"""The fitted stack: from the reader's rows, through features and members, to pooled scores."""

from dataclasses import dataclass

import numpy as np

from .._decision.posterior import log_posterior
from .._kernel.evidence import revealed_evidence
from .._persistence.saved_form import record
from .._runtime.arrays import Array, log, ratio
from .._runtime.chunks import CHUNK_VALUES
from .._runtime.lazy import lazy
from .columns import UNKNOWN
from .features import Encoder
from .member import Member


@record("pooled members")
@dataclass(frozen=True, eq=False)
class PooledMembers:
    """The members whose weight is not 0. As a density, it gives log p(x | class) / p(x)."""

    encoder: Encoder
    members: list[Member]
    weights: Array  # (M,)
    biases: Array  # (K,)
    shares: Array  # (K,) of the classes in the training weight
    relevance: Array  # (p,) each of the reader's columns' share of the evidence
    never_absent: Array  # (p,) bool: the members have not learned what a gap there means

    @lazy
    def chunk_rows(self) -> int:
        widest = max(len(self.relevance), len(self.encoder.sources), 4 * len(self.biases))
        return int(np.clip(4 * CHUNK_VALUES // widest, 64, 512))

    def _pooled(self, X: Array) -> Array:
        scores = self.biases[:, None].repeat(len(X), axis=1)
        if self.members:
            features = self.encoder(X, np.float64)
            for member, weight in zip(self.members, self.weights):
                scores += weight * member.scores(features)
        return scores

    def _silent(self, X: Array) -> Array:
        """Which values (n, p) tell nothing."""
        missing = np.isnan(X)
        missing[:, self.encoder.absence_counts] = False
        return missing | np.isinf(X)

    def scores(self, X: Array) -> Array:
        """A gap is filled with a typical value, which may lie deep inside one class.

        So the posterior moves to the prior by the share of the evidence that a row has lost. That
        is cubed, since columns stand in for each other until most are gone.
        """
        log_shares = np.log(self.shares)[:, None]
        ratios = log_posterior(self._pooled(X) + log_shares) - log_shares
        if np.isfinite(X).all():
            return ratios
        silent = self._silent(X)
        lost = ((silent & self.never_absent) @ self.relevance).clip(max=1) ** 3
        lost[~silent @ self.relevance == 0] = 1
        return np.logaddexp(ratios + log(1 - lost), log(lost))

    def log_likelihood(self, X: Array) -> Array:
        return self.scores(X)

    def evidence(self, X: Array) -> Array:
        silent, used = self._silent(X), np.unique(self.encoder.sources)
        order = used[np.argsort(-self.relevance[used], kind="stable")]
        typical = np.full(X.shape[1], UNKNOWN)
        evidence = revealed_evidence(self._pooled, X, typical, silent, order, self.chunk_rows)
        # What a typical row itself says goes to the row's columns by their relevance.
        rest, speaking = self.scores(X) - evidence.sum(axis=0), ~silent.T * self.relevance[:, None]
        return evidence + ratio(speaking, speaking.sum(axis=0))[:, None] * (
            rest - rest.mean(axis=0)
        )
