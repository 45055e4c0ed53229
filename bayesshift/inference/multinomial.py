"""The exact posterior for hard results: the target's counts are Multinomial(π T), for rates T (K, J)."""

from typing import Any

import numpy as np

from bayesshift.inference.chains import chain_count, run_chains
from bayesshift.inference.routes import log_marginal
from bayesshift.problem.draws import choose, dirichlet
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultCounts
from bayesshift.sampling.diagnostics import Diagnostics

ROUTE = "Markov chains on the exact multinomial"
LEAST_ESS = 2.3  # for each chain; one that is stuck gives 1
MODE_SWEEPS = 80
MOST_SWEEPS = 400
MOST_WORK = 4_000_000  # chains times classes times results times sweeps


class Chains:
    """C chains of the prevalence (C, K) and the rates (C, K, J), under Dirichlet priors `alpha` (G, K)."""

    def __init__(self, seen: ResultCounts, alpha: np.ndarray, count: int, rng: np.random.Generator) -> None:
        self.seen, self.alpha, self.rng = seen, alpha, rng
        self.prior = rng.integers(len(alpha), size=count)
        self.rates = seen.rates.draw(count, rng)
        k, j = seen.rates.prior.shape
        self.free = np.flatnonzero(~seen.rates.fixed).tolist()
        # The ridge keeps K combinations of the apparent rates; noise gives them full rank.
        self.basis = np.eye(k) if j == k else (seen.rates.mean / seen.rates.mean.sum(0)).T
        self.basis = dirichlet(1e6 * self.basis + 1, rng)
        apparent = dirichlet(np.broadcast_to(seen.results + 1.0, (count, j)), rng)
        solved = (apparent[:, None] @ np.linalg.pinv(self.rates))[:, 0]
        start = np.clip(solved, 0, 1) + rng.random((count, k)) / np.sqrt(seen.results.sum() + 1) / k
        self.prevalence = start / start.sum(1, keepdims=True)
        # A test that may be worse than chance has two modes, and their weights settle too slowly to notice.
        if j == k and 0.005 < (np.linalg.slogdet(self.rates)[0] > 0).mean() < 0.995:
            for _ in range(MODE_SWEEPS):
                self.sweep(True)

    def sweep(self, tune: bool) -> tuple[np.ndarray, ...]:
        """Move every chain; return the prevalence, the rates and the true classes' counts (C, K)."""
        self._shift()
        if len(self.free) and len(self.basis) >= self.basis.shape[1]:
            self._redraw()
            self._follow_ridge()
        if len(self.free):
            self._absorb()
        return self._augment()

    def _augment(self) -> tuple[np.ndarray, ...]:
        """Draw the rows' classes, after which all is conjugate. Alone, this crawls when rows are many."""
        seen, rng = self.seen, self.rng
        joint = self.prevalence[:, None] * self.rates.mT + 1e-300
        latent = rng.multinomial(seen.results, joint / joint.sum(2, keepdims=True)).mT
        counts = latent.sum(2) + seen.audits
        if len(self.alpha) > 1:
            self.prior = choose(log_marginal(self.alpha, counts), rng)
        self.prevalence = dirichlet(self.alpha[self.prior] + counts, rng)
        self.rates = seen.rates.draw(len(counts), rng, latent)
        return self.prevalence.copy(), self.rates.copy(), counts

    def _shift(self) -> None:
        """Move prevalence between two classes: by about its error, then by a factor, for rare ones."""
        rng, results, (count, k) = self.rng, self.seen.results, self.prevalence.shape
        now, chains = self._log_posterior(self.prevalence, self.rates), np.arange(count)
        for _ in range(k // 2):
            a = rng.integers(k, size=count)
            b = (a + rng.integers(1, k, size=count)) % k
            gap = self.rates[chains, a] - self.rates[chains, b]
            information = gap**2 @ ((results.sum() + 1.0) ** 2 / (results + 1)) + 4 * self.seen.audits.sum()
            for by_factor in (False, True):
                own, other = self.prevalence[chains, a], self.prevalence[chains, b]
                step = 2.4 * rng.standard_normal(count)
                moved = own * np.exp(step) if by_factor else own + step / np.sqrt(information + 12)
                new = self.prevalence.copy()
                new[chains, a], new[chains, b] = moved, other + (own - moved)
                then = self._log_posterior(new, self.rates)
                take = self._accept(then - now + by_factor * step)
                self.prevalence[take], now[take] = new[take], then[take]

    def _redraw(self) -> None:
        """Redraw all the rates, and solve for the prevalence that keeps the apparent rates π T.

        Many target rows pin π T down and nothing else, so the posterior is wide in this direction. A test
        that may be worse than chance has a second mode, which no change to one class can reach.
        """
        rates = self.seen.rates.draw(len(self.prior), self.rng)
        before, after = self._square(self.rates), self._square(rates)
        new = np.linalg.solve(after.mT, before.mT @ self.prevalence[..., None])[..., 0]
        new /= new.sum(1, keepdims=True)
        gain = self._log_posterior(new, rates) - self._log_posterior(self.prevalence, self.rates)
        take = self._accept(gain + np.linalg.slogdet(before)[1] - np.linalg.slogdet(after)[1])
        self.prevalence[take], self.rates[take] = new[take], rates[take]

    def _square(self, rates: np.ndarray) -> np.ndarray:
        return rates @ self.basis + 1e-14 * np.eye(self.basis.shape[1])

    def _follow_ridge(self) -> None:
        """The same for one class at a time, which is accepted far more often when there are many."""
        rng, known, count = self.rng, self.seen.rates, len(self.prior)
        now = self._log_posterior(self.prevalence, self.rates)
        inverse = np.linalg.inv(self._square(self.rates))
        fresh = known.draw(count, rng)
        for k in self.free:
            for redraw in (True, False):
                own = self.rates[:, k]
                if redraw:
                    change, gain = fresh[:, k] - own, np.zeros(count)
                else:  # for a target that contradicts the source, where fresh draws seldom fit
                    change = self._step(own)
                    gain = known.log_density(k, own + change) - known.log_density(k, own)
                # One row changes, so the Sherman-Morrison formula gives the solution and the Jacobian.
                lever = np.einsum("ck,ckl->cl", change @ self.basis, inverse)
                lever /= (stretch := 1 + lever[:, k])[:, None]
                new, rates = self.prevalence - self.prevalence[:, k, None] * lever, self.rates.copy()
                new /= new.sum(1, keepdims=True)
                rates[:, k] = fresh[:, k] if redraw else own + change
                then = self._log_posterior(new, rates)
                take = self._accept(then - now + gain - np.log(np.abs(stretch)))
                self.prevalence[take], self.rates[take], now[take] = new[take], rates[take], then[take]
                inverse[take] -= inverse[take, :, k, None] * lever[take, None]

    def _absorb(self) -> None:
        """The converse: change the prevalence, and let the less certain rates keep π T as it was.

        This needs no inverse, so it serves where the classes look alike, or J is not K.
        """
        rng, known = self.rng, self.seen.rates
        new = self.prevalence + self._step(self.prevalence)
        give = rng.standard_exponential(new.shape) * ~known.fixed / known.concentration.sum(1)
        before, after = (np.einsum("ck,ck->c", np.abs(p), give) + 1e-300 for p in (self.prevalence, new))
        change = np.einsum("ck,ckj->cj", self.prevalence - new, self.rates) / after[:, None]
        rates = self.rates + give[..., None] * change[:, None]
        gain = self._log_posterior(new, rates) - self._log_posterior(self.prevalence, self.rates)
        gain += (rates.shape[2] - 1) * (np.log(before) - np.log(after))
        for k in self.free:
            gain += known.log_density(k, rates[:, k]) - known.log_density(k, self.rates[:, k])
        take = self._accept(gain)
        self.prevalence[take], self.rates[take] = new[take], rates[take]

    def _step(self, values: np.ndarray) -> np.ndarray:
        """Symmetric steps (C, F) on several scales, about as wide as the chains' spread."""
        a, b = values[self.rng.integers(len(values), size=(2, len(values)))]
        return (a - b) * 10 ** self.rng.uniform(-1, 0.4, (len(values), 1))

    def _log_posterior(self, prevalence: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """The prevalence's prior and the target's likelihood, (C,); the rates' own density is left out."""
        apparent = np.maximum(np.einsum("ck,ckj->cj", prevalence, rates), 1e-300)
        power = self.alpha[self.prior] + self.seen.audits - 1
        prior = np.einsum("ck,ck->c", np.log(np.maximum(prevalence, 1e-320)), power)
        return np.where((prevalence > 0).all(1), prior + np.log(apparent) @ self.seen.results, -np.inf)

    def _accept(self, log_ratio: np.ndarray) -> np.ndarray:
        return np.flatnonzero(log_ratio > -self.rng.standard_exponential(len(log_ratio)))


def sample(
    seen: ResultCounts, alpha: np.ndarray, n: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Diagnostics] | None:
    """Draws of the prevalence (n, K), the batch share (n, K) and the rates (n, K, J), if the chains agree."""
    count = chain_count(n, alpha.shape[1])
    sweeps = min(MOST_WORK // (chain_count(4_000, alpha.shape[1]) * seen.rates.prior.size), MOST_SWEEPS)
    if sweeps < 40:
        return None
    chains = Chains(seen, alpha, count, rng)
    (prevalence, rates, counts), found = run_chains(chains.sweep, n, ROUTE, max(sweeps, -(-n // count) + 4))
    if found.ess < LEAST_ESS * count or found.r_hat > 1.02:
        return None
    return prevalence, counts / np.maximum(counts.sum(1, keepdims=True), 1), rates, found


def multinomial_model(problem: Problem, seen: ResultCounts, results: list[str], h: np.ndarray) -> Any:
    """The same model in PyMC. `h` (J, D) is the evidence of each result."""
    from bayesshift.inference.model import source_prevalence
    from bayesshift.parts.held import Held, open_model
    from bayesshift.parts.prevalence import anywhere
    from bayesshift.sampling.backend import pm, pt

    known, dims = seen.rates, ("class", "result")
    coords = {"class": problem.source.classes.tolist(), "result": results, "evidence": np.arange(h.shape[1])}
    with open_model(coords) as model:
        source_prevalence(problem)
        prevalence = anywhere(Held({"target_prior": problem.concentrations()}))
        if known.bounds is None:
            rates = pm.Dirichlet("result_rates", known.prior, dims=dims)
        else:
            second = [
                low + (high - low) * pm.Beta(f"rate_{k}", *known.prior[k, ::-1]) if high > low else low
                for k, (low, high) in enumerate(known.bounds)
            ]
            rates = pm.Deterministic("result_rates", pt.stack([[1 - r, r] for r in second]), dims=dims)
        pm.Deterministic("evidence_mean", rates @ h, dims=("class", "evidence"))
        # Multinomials, written so that weighted rows may count as fractions.
        if (cells := np.nonzero(known.counts * ~known.fixed[:, None]))[0].size:
            pm.Potential("labelled_results", known.counts[cells] @ pt.log(rates[cells]))
        if seen.audits.any():
            pm.Potential("audit_counts", seen.audits @ pt.log(prevalence))
        if total := seen.results.sum():
            pm.Multinomial("target_results", total, prevalence @ rates, observed=seen.results, dims="result")
    return model
