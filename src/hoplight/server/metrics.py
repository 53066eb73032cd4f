"""Figures for Prometheus. No label holds anything that a client wrote."""

from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from hoplight.experiments.results import Standing, VariantResults

_OF_A_VARIANT = ["placement", "variant"]
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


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
        registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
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
