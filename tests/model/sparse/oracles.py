"""The paper's equations, typed out densely in float64, with beta = 1. Here atoms are columns."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

LEAST_S, LEAST_GAIN, MOST_RATE = 4e-3, 0.1, 5.0


def observed(atoms, patch, seen):
    """D and y over the seen pixels (eq. 73). With gaps, the mean is integrated out of both."""
    d, y = atoms.astype(float).T[seen], patch.astype(float)[seen]
    return d if seen.all() else d - d.mean(axis=0), y - y.mean()


def estimate(atoms, patch, seen, x):
    fit = x @ atoms
    return fit + (patch.mean() if seen.all() else np.mean((patch - fit)[seen]))


def marginal(d, gamma):
    """Eq. 56."""
    return np.eye(len(d)) + d * gamma @ d.T


def evidence(d, y, gamma, lam):
    """Eq. 58."""
    c = marginal(d, gamma)
    return -(np.linalg.slogdet(c)[1] + y @ np.linalg.solve(c, y) + lam * gamma.sum()) / 2


def posterior(d, y, gamma):
    """Eqs. 24 and 25."""
    on, sigma = np.flatnonzero(gamma), np.zeros((len(gamma), len(gamma)))
    sigma[np.ix_(on, on)] = np.linalg.inv(d[:, on].T @ d[:, on] + np.diag(1 / gamma[on]))
    return sigma @ d.T @ y, sigma


def s_and_q(d, y, gamma):
    """Eqs. 68 and 70."""
    whitened = np.linalg.solve(marginal(d, gamma), d)
    return np.sum(d * whitened, axis=0), y @ whitened


def best_steps(d, y, gamma, lam):
    """For each atom, its best gamma (eqs. 65, 66) and what that gains (eq. 63)."""
    big_s, big_q = s_and_q(d, y, gamma)
    s, h = big_s / (1 - gamma * big_s), big_q / (1 - gamma * big_s)
    usable = (gamma > 0) | (s >= LEAST_S)
    s = np.where(usable, s, 1)
    if lam:
        root = np.sqrt((s + 2 * lam) ** 2 - 4 * lam * (s - h**2 + lam))
        m = (-s * (s + 2 * lam) + s * root) / (2 * lam * s**2)
    else:
        m = (h**2 - s) / s**2
    best = np.where(usable & (h**2 - s >= lam), m, 0)

    def part(g):
        return (np.log(1 / (1 + g * s)) + h**2 * g / (1 + g * s) - lam * g) / 2

    return best, part(best) - part(gamma)


def rate(gamma):
    """Eq. 33 at nu = 0."""
    return (2 * len(gamma) - 2) / gamma.sum() if gamma.any() else 0.0


def tuned(d, y, thresholds, costs, most):
    """gamma, and how many atoms were added."""
    gamma = np.zeros(d.shape[1])
    for count in range(most if y @ y > thresholds.flat * (len(y) - 1) else 0):
        s, q = s_and_q(d, y, gamma)
        score = np.where(s >= LEAST_S, q**2 / np.maximum(s, LEAST_S), 0) - costs
        k = score.argmax()
        if score[k] <= max(thresholds.first - thresholds.fall * count, thresholds.last):
            return gamma, count
        gamma[k] += (q[k] ** 2 - s[k]) / s[k] ** 2
    return gamma, most * gamma.any()


def greedy(d, y, most):
    gamma, (s, q) = np.zeros(d.shape[1]), s_and_q(d, y, np.zeros(d.shape[1]))
    for _ in range(most if np.any(q**2 > 2 * np.log(len(gamma)) * np.maximum(s, LEAST_S)) else 0):
        best, gains = best_steps(d, y, gamma, rate(gamma))
        k = np.where(gamma == 0, gains, 0).argmax()
        if gamma[k] or gains[k] <= LEAST_GAIN:
            break
        gamma[k] = best[k]
    return gamma


def largest(gamma, most):
    return np.where(np.argsort(np.argsort(-gamma)) < most, gamma, 0)


def sequential(d, y, most):
    gamma = greedy(d, y, len(y))
    lam = min(rate(gamma), MOST_RATE)
    while lam:
        best, gains = best_steps(d, y, gamma, lam)
        if gains.max() <= LEAST_GAIN:
            break
        gamma[gains.argmax()] = best[gains.argmax()]
    return largest(gamma, most)


def best_nu(lam):
    """Eq. 34, searched over log nu."""

    def loss(log_nu):
        half = np.exp(log_nu) / 2
        return -(half * np.log(half) - gammaln(half) + half * (np.log(lam) - lam))

    return np.exp(minimize_scalar(loss, bounds=(-12, 14), options={"xatol": 1e-8}).x)


def variational(d, y, most, sweeps=6, first_gamma=0.1):
    gamma, nu = greedy(d, y, len(y)), 0.0
    limit, (s, q) = min(rate(gamma), MOST_RATE), s_and_q(d, y, 0 * gamma)
    if not gamma.any() or np.all(q**2 - s <= limit):
        return 0 * gamma
    gamma += first_gamma
    for _ in range(sweeps):
        lam = min((nu + 2 * len(gamma) - 2) / (nu + gamma.sum()), limit)
        nu, (x, sigma) = best_nu(lam), posterior(d, y, gamma)
        gamma = -1 / (2 * lam) + np.sqrt(1 / (4 * lam**2) + (x**2 + sigma.diagonal()) / lam)
    return largest(gamma, most)


def matching_pursuit(d, y, most):
    """The coefficients."""
    x, chosen = np.zeros(d.shape[1]), []
    while len(chosen) < most and np.sum((y - d @ x) ** 2) > 1.15**2 * len(y):
        chosen.append(np.argmax(np.abs((y - d @ x) @ d) / np.linalg.norm(d, axis=0)))
        x[chosen] = np.linalg.lstsq(d[:, chosen], y)[0]
    return x


def updated_atoms(d, y, x, sigma, gamma=None):
    """Eqs. 39, 44 and 51; `sigma` is summed over the patches. Given gamma, x is refitted too."""
    d, x = d.copy(), x.copy()
    for k in np.flatnonzero(x.any(axis=1)):
        others, on = np.arange(len(x)) != k, x[k] != 0
        rest = y - d[:, others] @ x[others]
        t = rest @ x[k] - d[:, others] @ sigma[others, k]
        d[:, k] = t / np.linalg.norm(t)
        if gamma is not None:
            x[k, on] = d[:, k] @ rest[:, on] / (1 + 1 / gamma[k, on])
    return d


def k_svd_atoms(d, y, x):
    """Eqs. 5 and 6."""
    d, x = d.copy(), x.copy()
    for k in np.flatnonzero(x.any(axis=1)):
        on = x[k] != 0
        u, values, v = np.linalg.svd((y - d @ x + np.outer(d[:, k], x[k]))[:, on])
        d[:, k], x[k, on] = u[:, 0], values[0] * v[0]
    return d
