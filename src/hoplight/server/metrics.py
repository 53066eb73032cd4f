"""Figures for Prometheus. No label holds anything that a client wrote."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from hoplight.experiments.results import Standing, VariantResults

_OF_A_VARIANT = ["placement", "variant"]
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_COUNTS = ("counter", "histogram")
_SUMMED_GAUGES = (
    "hoplight_waiting",
    "process_resident_memory_bytes",
    "process_virtual_memory_bytes",
    "process_open_fds",
)

Family: TypeAlias = tuple[str, str, str, list[tuple[str, dict[str, str], float]]]
"""A metric's name, description, type and samples, as JSON can hold them."""


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "hoplight_request_seconds", "Time to answer.", ["route", "status"], buckets=_SECONDS, registry=registry
        )
        self.batches = Histogram(
            "hoplight_batch_size", "Queries taken at once.", buckets=(1, 2, 4, 8, 16, 32, 64), registry=registry
        )
        self.fallbacks = Counter("hoplight_fallbacks", "Lists that the fallback made.", registry=registry)
        self.events = Counter("hoplight_events", "Events stored.", registry=registry)
        self.waiting = Gauge("hoplight_waiting", "Requests waiting for the model.", registry=registry)
        self.swaps = Gauge("hoplight_model_swaps", "New models taken up since the start.", registry=registry)
        self.degraded = Gauge("hoplight_degraded", "1 while /health names a problem.", registry=registry)
        self.dropped_lists = Counter("hoplight_dropped_lists", "Lists that could not be logged.", registry=registry)
        self.standings: Mapping[str, Standing] = {}

    def families(self) -> list[Family]:
        """This worker's own."""
        return [
            (
                one.name,
                one.documentation,
                one.type,
                [(sample.name, sample.labels, sample.value) for sample in one.samples],
            )
            for one in self.registry.collect()
        ]

    def exposition(self, families: Iterable[Family]) -> bytes:
        """These and the placements' results, in Prometheus' text format."""
        metrics: list[Metric] = []
        for name, description, kind, samples in families:
            metrics.append(Metric(name, description, kind))
            for sample in samples:
                metrics[-1].add_sample(*sample)
        return generate_latest(_Collected([*metrics, *self._results()]))

    def _results(self) -> Iterator[GaugeMetricFamily]:
        """Each placement's results. They are the whole site's, so every host gives the same."""
        mismatch = GaugeMetricFamily(
            "hoplight_split_mismatch", "1 while the users are not split as the shares ask.", labels=["placement"]
        )
        gauges = {
            name: GaugeMetricFamily(f"hoplight_variant_{name}", f"`{name}` of /v1/results.", labels=_OF_A_VARIANT)
            for name in (*VariantResults.__annotations__, "winner")
            if name != "name"
        }
        for placement, standing in self.standings.items():
            mismatch.add_metric([placement], int(standing["split_mismatch"]))
            for variant in standing["variants"]:
                figures: dict[str, Any] = {**variant, "winner": int(variant["name"] == standing["winner"])}
                for name, gauge in gauges.items():
                    if figures[name] is not None:
                        gauge.add_metric([placement, variant["name"]], figures[name])
        yield mismatch
        yield from gauges.values()


@dataclass(frozen=True)
class _Collected:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def merged(workers: Iterable[Iterable[Family]]) -> list[Family]:
    """Counts and amounts are summed. Of any other figure, such as the number of swaps, the highest stands."""
    found: dict[tuple[str, str, str], dict[tuple[Any, ...], float]] = {}
    for name, description, kind, samples in (family for families in workers for family in families):
        values = found.setdefault((name, description, kind), {})
        for sample, labels, value in samples:
            key = sample, *labels.items()
            is_summed = (kind in _COUNTS and not sample.endswith("_created")) or name in _SUMMED_GAUGES
            values[key] = values.get(key, 0) + value if is_summed else max(values.get(key, value), value)
    return [
        (*about, [(sample, dict(labels), value) for (sample, *labels), value in values.items()])
        for about, values in found.items()
    ]


def counts_in(families: Iterable[Family]) -> list[Family]:
    """What a worker takes over from the one that it replaces."""
    return [family for family in families if family[2] in _COUNTS]
