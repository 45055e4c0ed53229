"""What a model keeps of its source: the evidence, and all that a target is later held against."""

import numpy as np

from bayesshift.checks.check import Check
from bayesshift.checks.in_sample import Overfit
from bayesshift.checks.leak import Markers
from bayesshift.evidence.base import Evidence
from bayesshift.evidence.features import Features
from bayesshift.evidence.sample import Sample
from bayesshift.io.names import label_key, listing
from bayesshift.io.records import record
from bayesshift.problem.probe import Probe
from bayesshift.problem.source import Source
from bayesshift.problem.target import Batch


@record
class Fit:
    """A fitted model's whole state."""

    evidence: Evidence
    source: Source
    probe: Probe
    checks: tuple[Check, ...]
    description: str
    overfit: tuple[Overfit, ...] = ()  # what only a target can prove false
    markers: tuple[Markers, ...] = ()
    confirmed: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        sample: Sample,
        evidence: Evidence,
        source: Source,
        description: str,
        checks: tuple[Check, ...] = (),
        overfit: tuple[Overfit, ...] = (),
    ) -> "Fit":
        """Adds the watch for drift and leaks: on the evidence's own features, or on further columns."""
        features: Features | None = getattr(evidence, "features", None)
        values, checks = None, checks + sample.notes
        markers: tuple[Markers, ...] = ()
        if features is not None:
            values = features.read(sample.table, sample.frame) if features.fill is None else sample.encoded[1]
            markers = Markers.find(source.labels, features, values)
            unread = [features.names[j] for j, levels in features.levels.items() if not levels]
            if unread and not getattr(evidence, "raw", False):
                note = (
                    f"Nothing was learnt from {listing(unread)}, whose values name cases and not categories."
                )
                checks += (Check("columns", True, note),)
        elif sample.watched:
            frame = sample.whole if sample.kept is None else sample.whole.iloc[sample.kept]
            features = Features.fit(sample.table, frame[sample.watched], lenient=True)
            values = features.read(sample.table, frame)[slice(None) if sample.labels else sample.rows(source)]
        probe = Probe.fit(source.labels, source.log_ratio, features, values)
        return cls(
            evidence, source, probe, checks, description, overfit, markers, (*sorted(sample.confirmed),)
        )

    @classmethod
    def stated(
        cls,
        evidence: Evidence,
        source: Source,
        description: str,
        features: Features | None = None,
        values: np.ndarray | None = None,
    ) -> "Fit":
        """For classes that the user states, with made-up rows that stand for them."""
        probe = Probe.fit(source.labels, source.log_ratio, features, values)
        return cls(evidence, source, probe, (), description)

    def confront(self, confirmed: frozenset[str], target: Batch) -> None:
        """Refuse evidence that this sample of the target shows cannot be true."""
        confirmed = confirmed.union(self.confirmed)
        for overfit in self.overfit:
            if confirmed.isdisjoint(map(label_key, overfit.names)):
                overfit.confront(self.source, target)
        for markers in self.markers:
            markers.confront(self.source, target, np.isin([*map(label_key, markers.names)], [*confirmed]))
