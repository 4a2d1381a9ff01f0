"""The fitted stack: from the reader's rows, through features and members, to pooled scores."""

from dataclasses import dataclass

import numpy as np

from .._decision.posterior import log_posterior
from .._kernel.evidence import revealed_evidence
from .._persistence.saved_form import record
from .._runtime.arrays import Array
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
    relevance: Array  # (p,) of each of the reader's columns

    @lazy
    def chunk_rows(self) -> int:
        widest = max(len(self.relevance), len(self.encoder.sources), 4 * len(self.biases))
        return int(np.clip(4 * CHUNK_VALUES // widest, 64, 512))

    def scores(self, X: Array) -> Array:
        scores = self.biases[:, None].repeat(len(X), axis=1)
        if self.members:
            features = self.encoder(X, np.float64)
            for member, weight in zip(self.members, self.weights):
                scores += weight * member.scores(features)
        return scores

    def log_likelihood(self, X: Array) -> Array:
        log_shares = np.log(self.shares)[:, None]
        return log_posterior(self.scores(X) + log_shares) - log_shares

    @lazy
    def unknown_row(self) -> Array:
        return np.full(len(self.relevance), UNKNOWN)

    def evidence(self, X: Array) -> Array:
        silent = np.isnan(X)
        silent[:, self.encoder.absence_counts] = False
        used = np.unique(self.encoder.sources)
        order = used[np.argsort(-self.relevance[used], kind="stable")]
        return revealed_evidence(
            self.scores, X, self.unknown_row, silent | np.isinf(X), order, self.chunk_rows
        )
