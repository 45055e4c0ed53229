"""Hard results as evidence: reading them, and what each says about the class."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesshift.errors import InputError
from bayesshift.evidence.base import Evidence, RowSampler
from bayesshift.evidence.blanks import refuse_blanks
from bayesshift.evidence.features import is_attached, select_columns
from bayesshift.io.names import label_key, listing
from bayesshift.io.records import record
from bayesshift.io.tables import Table
from bayesshift.problem.draws import RATES, Draws, Variable
from bayesshift.problem.problem import Problem
from bayesshift.problem.result_rates import ResultRates

MAX_RESULTS = 200
OTHER, BLANK = "(other)", "(blank)"
LEAST_RATE = 1e-12  # keeps a perfect test's log ratios finite
FACE_VALUE = 1e-5  # breaks a tie in favour of the class that a result names
# How a yes-or-no result may be written.
VERDICTS = dict.fromkeys(("positive", "pos", "+", "yes"), "1") | dict.fromkeys(
    ("negative", "neg", "-", "no"), "0"
)


def read_results(table: Table, chunk: pd.DataFrame, columns: list) -> tuple[np.ndarray, list[str]]:
    """Each row's position (n,) among the distinct results. Several columns count as their combination."""
    codes, names = np.zeros(len(chunk), int), [""]
    for column in columns:
        own, values = pd.factorize(chunk[column])
        if len(values) > 20 * MAX_RESULTS:
            raise not_results(table, len(values), len(chunk))
        keys = [label_key(value) for value in values]
        keys = [key or BLANK for key in keys] + [BLANK] * int(own.min(initial=0) < 0)
        own = own % max(len(keys), 1)
        if names == [""]:
            codes, names = own, keys
        else:
            codes, pairs = pd.factorize(codes * len(keys) + own)
            names = [f"{names[pair // len(keys)]} | {keys[pair % len(keys)]}" for pair in pairs]
    return codes, names


def not_results(table: Table, count: int, rows: int) -> InputError:
    return InputError(
        f"{table.name} has {count:,} different results in {rows:,} rows, which looks like scores or an ID; "
        "give only columns of a few categories, or use ScoreModel for scores."
    )


@record
class ResultEvidence(Evidence):
    """A row's score is the position of its result, or J for a result that the source never gave.

    Under cross-fitting, its input also says which fold's rates to use: J + 1 is added for each.
    """

    kind = "results"

    names: tuple  # the columns
    named: bool
    results: tuple[str, ...]
    rates: ResultRates
    faces: np.ndarray  # (K,): the result that names each class, or -1
    examples: np.ndarray  # (J,): a source row with each result, or -1
    positive: int | None
    folds: np.ndarray | None = None  # (F, J + 1, K): log rates without each fold

    def columns(self, table: Table) -> list:
        if (
            self.rates.bounds is not None
            and not self.named
            and sum(not is_attached(name) for name in table.columns) > 1
        ):
            raise InputError(
                f"{table.name} has several columns; name that of the results with from_rates(result=...)."
            )
        return select_columns(table, self.names, self.named)

    def read(self, table: Table, chunk: pd.DataFrame) -> np.ndarray:
        codes, names = read_results(table, chunk, self.columns(table))
        names = names if self.rates.bounds is None else [VERDICTS.get(name, name) for name in names]
        place = pd.Index(self.results).get_indexer(names)
        known = self.rates.counts.sum(0)
        blank = np.array([BLANK in name for name in names], bool)[codes]
        usual = float(known @ [BLANK in name for name in self.results]) if self.rates.bounds is None else None
        refuse_blanks(table, chunk, self.columns(table), blank, usual, known.sum())
        new = [name for name, j in zip(names, place, strict=True) if j < 0]
        # Stated rates leave no room for another result; and if none is known, the coding must differ.
        if new and (self.rates.bounds is not None or (len(new) == len(names) and len(chunk) >= 20)):
            raise InputError(
                f"{table.name} has the results {listing(new)}, but the model knows {listing(self.results)}; "
                "write them the same way."
            )
        inputs = np.where(place < 0, float(len(self.results)), place)[codes]
        if self.folds is not None:
            inputs += np.arange(len(codes)) % len(self.folds) * self.folds.shape[1]
        return inputs[:, None]

    def scores(self, inputs: np.ndarray) -> np.ndarray:
        return inputs if self.folds is None else inputs % self.folds.shape[1]

    def held_out(self, inputs: np.ndarray) -> np.ndarray:
        return (
            self.log_ratio(inputs) if self.folds is None else np.vstack(list(self.folds))[self.cell(inputs)]
        )

    def cell(self, inputs: np.ndarray) -> np.ndarray:
        return np.rint(inputs[:, 0]).astype(np.intp)

    def log_ratio(self, scores: np.ndarray) -> np.ndarray:
        return self.log_rates.T.take(self.cell(scores), 0)

    @property
    def log_rates(self) -> np.ndarray:
        """(K, J + 1)."""
        log_rates = np.log(self._padded(self.rates.mean) + LEAST_RATE)
        return log_rates + FACE_VALUE * (self.faces[:, None] == np.arange(log_rates.shape[1]))

    def h(self, problem: Problem, count: int) -> np.ndarray:
        """The evidence (count, D) of each result; for one that no source row gave, the centre, 0."""
        rows = np.append(self.examples, -1)[:count]
        return problem.classes.values[rows] * (rows >= 0)[:, None]

    def result_names(self, count: int) -> list[str]:
        return [*self.results, OTHER][:count]

    def row_sampler(self, draws: Draws) -> RowSampler:
        log_rates = np.log(self._padded(self._drawn(draws)[draws.for_rows]) + LEAST_RATE**2).mT
        return lambda scores: log_rates[:, self.cell(scores)]

    def class_model(self, draws: Draws) -> tuple[np.ndarray, np.ndarray] | None:
        if self.folds is not None:
            return None
        rates = self._drawn(draws)
        return self.log_rates.T[: rates.shape[2]], rates

    def parameters(self, draws: Draws) -> dict[str, Variable]:
        return self._variables(self._drawn(draws))

    def prior_parameters(self, draws: Draws) -> dict[str, Variable]:
        rates = self.rates
        if RATES in draws.stored and draws.stored[RATES].values.shape[2] > len(self.results):
            rates = rates.with_other()
        rng = np.random.default_rng([draws.seed, 8])
        return self._variables(replace(rates, counts=0 * rates.counts).draw(len(draws), rng))

    def _variables(self, rates: np.ndarray) -> dict[str, Variable]:
        k = self.positive
        names = np.array(self.result_names(rates.shape[2]))
        variables = {RATES: Variable(rates, ("class", "result"), {"result": names})}
        if k is not None and self.rates.prior.shape == (2, 2):
            # Where the results have names of their own, the positive one is that which speaks for the class.
            j = (
                self.faces[k]
                if self.faces[k] >= 0
                else np.argmax(self.rates.mean[k] - self.rates.mean[1 - k])
            )
            variables["sensitivity"] = Variable(rates[:, k, j])
            variables["specificity"] = Variable(1 - rates[:, 1 - k, j])
        return variables

    def _padded(self, rates: np.ndarray) -> np.ndarray:
        """Rates (..., K, J + 1). Unless it was drawn, an unseen result's is what the prior leaves it."""
        if rates.shape[-1] > len(self.results):
            return rates
        other = self.rates.prior[:, -1:] / self.rates.concentration.sum(1, keepdims=True)
        return np.concatenate([rates, np.broadcast_to(other, (*rates.shape[:-1], 1))], -1)

    def _drawn(self, draws: Draws) -> np.ndarray:
        """The exact route's rates (S, K, J); or the source's, ranked as the class means of h were drawn."""
        if RATES in draws.stored:
            return draws.stored[RATES].values
        rates, mean = self.rates.draw(len(draws), np.random.default_rng([draws.seed, 1])), self.rates.mean
        order = np.einsum("skj,kj->sk", rates, mean / mean.sum(0)).argsort(0)
        rank = np.minimum(ndtr(draws.deviation) * len(draws), len(draws) - 1).astype(int)
        return np.take_along_axis(rates, np.take_along_axis(order, rank, 0)[..., None], 0)

    def baseline(self) -> np.ndarray | None:
        """A prevalence (K,) at which each result's likeliest class is the one that it names, if there is one.

        That bounds each difference of log prevalences; the mean of the shortest paths keeps within them all.
        """
        if (self.faces < 0).any():
            return None
        named = self.log_rates[:, self.faces]
        room = named.diagonal() - named
        for via in range(len(room)):
            room = np.minimum(room, room[:, via, None] + room[via])
        if room.diagonal().min() < 0:
            return None
        share = np.exp((room.mean(1) - room.mean(0)) / 2)
        return share / share.sum()
