"""Several tests, raters or judges, and no gold standard."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayesshift.checks import latent as checks
from bayesshift.checks.check import encoding_note
from bayesshift.decisions.odds import representatives
from bayesshift.errors import InputError
from bayesshift.evidence.latent import PARAMETERS, LatentEvidence
from bayesshift.evidence.rates import Rate, read_rate
from bayesshift.io.names import find_column, find_columns, listing, quote
from bayesshift.io.roles import attach
from bayesshift.io.tables import Table, check_encoding
from bayesshift.models.options import draws_for
from bayesshift.posterior.core import Posterior
from bayesshift.posterior.inputs import Inputs
from bayesshift.posterior.record import ScoredReader
from bayesshift.problem.census import need_all_sampled
from bayesshift.problem.draws import Variable
from bayesshift.problem.patterns import Patterns
from bayesshift.problem.prepare import Options, prepare
from bayesshift.problem.prior import Prior
from bayesshift.problem.probe import Probe
from bayesshift.problem.problem import Problem
from bayesshift.problem.source import Labels, Source
from bayesshift.problem.target import Batch, columns_of
from bayesshift.sampling.routes import check_sampler, generator

MOST_PATTERNS = 1_000  # that stand for the target in costs and error rates


class LatentClassModel:
    """The prevalence, and each test's error rates, from how several tests agree. There is nothing to fit.

    Parameters
    ----------
    sensitivity, specificity : dict by column, optional
        What is known of some tests of two classes, in the forms that `bs.true_prevalence` takes.
    independent : bool
        Assume that the tests err independently, as the textbook model does.
    prior : Prior, optional
        Its `target_prevalence` is that of each population.
    """

    def __init__(
        self,
        sensitivity: Any = None,
        specificity: Any = None,
        independent: bool = False,
        *,
        prior: Prior | None = None,
    ) -> None:
        self.sensitivity, self.specificity, self.independent = sensitivity, specificity, independent
        self.prior = Prior() if prior is None else prior
        if repr(self.prior) != repr(Prior(target_prevalence=getattr(prior, "target_prevalence", None))):
            raise InputError(
                "prior= must be a bs.Prior with only a target_prevalence, as there is no source."
            )

    def adapt(
        self,
        X: Any,
        *,
        tests: Any = None,
        counts: Any = None,
        labels: Any = None,
        by: Any = None,
        population: Any = None,
        positive: Any = None,
        draws: int | None = None,
        seed: int = 0,
        sampler: str | None = None,
        encoding: str | None = None,
    ) -> Posterior:
        """Estimate from a table with a column for each test, which holds the class that it names, or a blank.

        Parameters
        ----------
        tests : list of names, optional
            Those columns. By default, all that have no other role.
        counts, labels, by : array of shape (n,), or the name of a column of X
            The cases that each row stands for; any true classes, of rows picked at random or by their
            results; each row's population.
        positive : class, optional
            Needed for two classes other than 0 and 1, booleans, yes and no, or positive and negative.

        The other parameters are those of `Model.adapt`.
        """
        from bayesshift.inference import direct, latent

        n, rng = draws_for(draws, "moments"), generator(seed)
        check_sampler(sampler)
        if by is None and population is not None:
            raise InputError("population= describes strata; name those with by=.")
        table, roles = attach(X, encoding=encoding, counts=counts, labels=labels, by=by)
        check_encoding(encoding, table)
        taken = [column for role in roles.values() for column in columns_of(role)]
        tests = (
            table.columns
            if tests is None
            else find_columns(table, [tests] if isinstance(tests, str) else tests)
        )
        tests = [name for name in dict.fromkeys(tests) if name not in taken]
        seen = Patterns.read(table, tests, roles, positive)
        stated = self._stated(table, seen)
        drawn, found = direct.sample(
            *latent.block(seen, stated, self.independent, self.prior, rng), n, rng, sampler
        )

        joint, cases = drawn["seen_and_true"] + 1e-300, seen.member.sum(1)
        each, whole = joint.mT, np.tensordot(cases, joint.mT, (0, 1))
        values = drawn["hard_rates"], drawn["plain_share"], whole / whole.sum(2, keepdims=True)
        evidence = _evidence(table, seen, values, whole.sum(2).mean(0) / cases.sum())
        problem = _problem(
            table, seen, evidence, roles.get("by"), Options(self.prior, 0, population=population)
        )
        coords, dims = (
            {"seen": seen.classes, "stratum": problem.strata and problem.strata.names},
            ("class", "seen"),
        )
        stored = {
            name: Variable(own, axes, {"seen": seen.classes})
            for name, own, axes in zip(PARAMETERS, values, ((), dims[:1], dims), strict=True)
        }
        if problem.strata:
            stored["stratum_seen_as"] = Variable(
                each / each.sum(3, keepdims=True), ("stratum", *dims), coords
            )
        result = direct.completed(
            problem, joint.sum(2), latent.batch_shares(seen, drawn, rng), stored, found, rng
        )
        known = latent.count_stated(stated)
        verdicts = (
            checks.identified(seen, drawn, known),
            checks.pairs(seen, drawn, self.independent),
            checks.assumption(seen, self.independent, known),
            *encoding_note("table", table.encoding),
        )
        kind = "independent tests" if self.independent else "tests that may err together"
        words = f"the agreement of {len(tests)} {kind}"
        inputs = Inputs(target=table.kept() if counts is None else None, paths=table.paths)
        return Posterior(problem, evidence, result, "latent", words, verdicts, inputs)

    def _stated(self, table: Table, seen: Patterns) -> list[dict[int, Rate]]:
        """For each of two classes, the chance of a right result, by the test's position."""
        stated: list[dict[int, Rate]] = [{}, {}]
        for name, given, other in ("sensitivity", self.sensitivity, 0), ("specificity", self.specificity, 1):
            if given is None:
                continue
            if len(seen.classes) > 2 or seen.positive is None:
                raise InputError(
                    f"{name}= needs two classes, one named by positive=; here are {listing(seen.classes)}."
                )
            if not isinstance(given, Mapping):
                raise InputError(
                    f"{name}= must name each test that it is about, as in {{{quote(seen.tests[0])}: 0.9}}."
                )
            for key, rate in given.items():
                if (column := find_column(table, key)) not in seen.tests:
                    raise InputError(f"{name}= names {quote(key)}; the tests are {listing(seen.tests)}.")
                stated[seen.positive ^ other][seen.tests.index(column)] = read_rate(rate, name)
        return stated


def _evidence(table: Table, seen: Patterns, values: tuple, share: np.ndarray) -> LatentEvidence:
    typical = tuple(own.mean(0) for own in values)
    evidence = LatentEvidence(
        (*seen.tests,), table.named, seen.classes, seen.positive, typical, seen.results, seen.count
    )
    log_ratio = evidence.log_ratio(seen.results)
    rows, mass = representatives(log_ratio, seen.count / seen.count.sum(), MOST_PATTERNS)
    return replace(evidence, patterns=seen.results[rows], mass=mass / (np.exp(log_ratio[rows]) @ share))


def _problem(table: Table, seen: Patterns, evidence: LatentEvidence, by: Any, options: Options) -> Problem:
    """The rows as reports and decisions see them. Their own classes' chances stand in for a source."""
    k, p, log_ratio = len(seen.classes), len(seen.count), evidence.log_ratio(evidence.patterns)
    mass = np.exp(log_ratio) * evidence.mass[:, None] + 1e-100
    labels = Labels(
        seen.classes, np.tile(np.arange(k), len(mass)), (mass / mass.sum(0)).ravel(), np.full(k, np.inf)
    )
    source = Source(labels, log_ratio.repeat(k, 0), seen.positive, np.full(k, np.nan), np.full(k, 1 / k))
    amounts, none = (seen.count,) * 3, np.full(p, -1)
    batch = Batch(
        evidence.log_ratio(seen.results), np.empty((p, 0)), *amounts, seen.names[seen.stratum], none, none
    )
    reader = ScoredReader(table, evidence, seen.classes, by=by, batch=batch)
    problem = prepare(source, Probe.fit(labels, source.log_ratio, None, None), reader, options)
    need_all_sampled(problem)
    votes = seen.member @ seen.votes
    assert problem.summary is not None
    summary = replace(
        problem.summary, naive=votes.sum(0) / votes.sum(), audits=round(seen.count[seen.label >= 0].sum())
    )
    strata = problem.strata and replace(problem.strata, naive=votes / votes.sum(1, keepdims=True))
    return replace(problem, summary=summary, strata=strata, direct=True)
