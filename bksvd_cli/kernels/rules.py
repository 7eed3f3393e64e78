"""What sets the methods apart while atoms are added: which one is best, and whether it gets in.

A pursuit is compiled for the type of its rule, so a method pays nothing for the others. All fields
are float32. Each rule has two methods, and keeps a `tally` of its own for the patch at hand:

    rank(q, s, first_s, costs, tally) -> scores of some atoms, from their Q and S (eqs. 68, 70)
    admit(q, s_at, cost, tally) -> (gamma, kept, tally) for the best atom

`kept` is gamma S / (1 + gamma S), the share of the atom's least-squares value that the posterior
mean keeps. At 0 the patch is done.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload_method

from bksvd_cli.kernels.compiler import FLAGS
from bksvd_cli.kernels.elementary import logarithm, square_root
from bksvd_cli.kernels.lanes import Pointer, Vector, larger
from bksvd_cli.kernels.matrices import ONE, ZERO

Verdict = tuple[np.float32, np.float32, np.float32]

LEAST_S = np.float32(4e-3)  # Atoms nearer the chosen ones' span would amplify rounding errors.
LEAST_THRESHOLD = np.float32(1.5)  # An atom that is already chosen has Q^2 / S near 1.
SHUNNED = np.float32(-1e20)  # Turns any shortfall from LEAST_S into a huge denominator.
INFINITY = np.float32(np.inf)


class ThresholdRule(NamedTuple):
    """Add while Q^2 / S > cost + max(first - fall * atoms so far, last). The tally counts atoms."""

    first: np.float32
    fall: np.float32
    last: np.float32

    def rank(self, q: Vector, s: Vector, first_s: Vector, costs: Vector, tally: float) -> Vector:
        return q * q / larger(s, (s - LEAST_S) * SHUNNED) - costs

    def admit(self, q: np.float32, s_at: Pointer, cost: np.float32, tally: np.float32) -> Verdict:
        """Eq. 66 at lambda = 0."""
        s, threshold = s_at[0], cost + max(self.first - self.fall * tally, self.last)
        passes = s >= LEAST_S and q * q > s * max(threshold, LEAST_THRESHOLD)
        return (q * q - s) / (s * s), ONE - s / (q * q) if passes else ZERO, tally + ONE


class LaplaceRule(NamedTuple):
    """Sec. V-B: add the atom that raises the evidence most. The tally is sum(gamma).

    Eq. 33 at nu = 0 gives lambda = weight / sum(gamma), with weight = 2 (K - 1); it starts at 0.
    With u = 1 + gamma S, eq. 66 is u = 2 Q^2 / (S + sqrt(S^2 + 4 lambda Q^2)), which also holds at
    lambda = 0, and twice eq. 63 is then u - 1 - log u + lambda (u - 1)^2 / S.

    Departure: the paper stops once a deletion would gain more, which is after one atom, and takes
    that one even from pure noise. Here only additions compete, and stop when none gains
    `least_gain`; the first needs Q^2 / S above `first`, which noise alone seldom reaches.
    """

    weight: np.float32
    first: np.float32
    least_gain: np.float32

    def rank(self, q: Vector, s: Vector, first_s: Vector, costs: Vector, tally: float) -> Vector:
        rate, s = self.weight / tally if tally > 0 else ZERO, larger(s, (s - LEAST_S) * SHUNNED)
        u = larger(q * q * 2 / (s + square_root(s * s + q * q * (4 * rate))), ONE)
        return (u - ONE) * ((u - ONE) * rate / s + ONE) - logarithm(u)

    def admit(self, q: np.float32, s_at: Pointer, cost: np.float32, tally: np.float32) -> Verdict:
        """Eq. 65. The atom's S is zeroed, so that it is never ranked again."""
        s, twice = s_at[0], q * q + q * q
        rate, least = (self.weight / tally, ONE) if tally > 0 else (ZERO, self.first)
        u = twice / (s + np.sqrt(s * s + (rate + rate) * twice))
        gain = ((u - ONE) * ((u - ONE) * rate / s + ONE) - np.log(u)) / 2
        if not (s >= LEAST_S and u > least and gain > self.least_gain):
            return ZERO, ZERO, tally
        s_at[0] = ZERO
        return (u - ONE) / s, ONE - ONE / u, tally + (u - ONE) / s


class ResidualRule(NamedTuple):
    """Sec. II, orthogonal matching pursuit: add the atom most like the residual, at infinite gamma.

    The tally is the residual's energy less what is allowed. `least` is the gain below which
    nothing is left to explain.
    """

    least: np.float32

    def rank(self, q: Vector, s: Vector, first_s: Vector, costs: Vector, tally: float) -> Vector:
        return q * q / larger(first_s, (s - LEAST_S) * SHUNNED)

    def admit(self, q: np.float32, s_at: Pointer, cost: np.float32, tally: np.float32) -> Verdict:
        s = s_at[0]
        passes = s >= LEAST_S and tally > 0 and q * q > s * self.least
        return INFINITY, ONE if passes else ZERO, tally - q * q / s


Rule = Any  # One of the three above, as compiled code sees it.


@overload_method(types.BaseNamedTuple, "rank", jit_options=FLAGS, strict=False)
def _rank_of(self: Any, q: Any, s: Any, first_s: Any, costs: Any, tally: Any) -> Any:
    return self.instance_class.rank


@overload_method(types.BaseNamedTuple, "admit", jit_options=FLAGS, strict=False)
def _admit_of(self: Any, q: Any, s_at: Any, cost: Any, tally: Any) -> Any:
    return self.instance_class.admit
