"""Many links in flat arrays, so that a fit need not visit columns one by one."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from fbeta._calibrate.curves import Link
from fbeta._calibrate.kernels import follow_links
from fbeta._core.types import Floats, Ints


class Links(NamedTuple):
    """The fields of several `Link`s. The knots of each lie between two of the `edges`."""

    edges: Ints
    knots: Floats
    log_odds: Floats
    slopes: Floats

    @classmethod
    def of(cls, links: Sequence[Link]) -> Self:
        """These links, end to end."""
        return cls(
            edges=np.cumsum([0, *(len(link.knots) for link in links)]),
            knots=np.concatenate([link.knots for link in links], dtype=np.float64),
            log_odds=np.concatenate([link.log_odds for link in links], dtype=np.float64),
            slopes=np.array([link.slope for link in links], np.float64),
        )

    @property
    def sizes(self) -> Ints:
        """How many knots each has."""
        return np.diff(self.edges)

    def link(self, number: int) -> Link:
        """One of them."""
        own = slice(self.edges[number], self.edges[number + 1])
        knots = tuple(self.knots[own].tolist())
        return Link(knots, tuple(self.log_odds[own].tolist()), float(self.slopes[number]))

    def __call__(self, scores: Floats, columns: Ints, lines: Floats | None = None) -> Floats:
        """The log-odds of flat scores.

        Each column has the link of its own number, unless there is a `Curves.table` of `lines`.
        """
        if lines is None:
            count = len(self.slopes)
            lines = np.array([np.arange(count), np.ones(count), np.zeros(count)])
        log_odds = np.empty(len(scores))
        parts = self.edges, self.knots, self.log_odds, self._gradients()
        follow_links(scores, columns, lines, *parts, log_odds)
        return log_odds

    def _gradients(self) -> Floats:
        """From each knot to the next."""
        with np.errstate(all="ignore"):  # Between two links it means nothing, and is replaced.
            gradients = np.diff(self.log_odds, append=0) / np.diff(self.knots, append=0)
        gradients[self.edges[1:] - 1] = self.slopes
        return np.asarray(np.minimum(gradients, np.finfo(float).max))
