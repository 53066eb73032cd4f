"""Figures for Prometheus. No label holds anything that a client wrote."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "hoplight_request_seconds", "Time to answer.", ["route", "status"], buckets=_SECONDS, registry=registry
        )
        self.batches = Histogram(
            "hoplight_batch_size", "QueryBatch taken at once.", buckets=(1, 2, 4, 8, 16, 32, 64), registry=registry
        )
        self.fallbacks = Counter("hoplight_fallbacks", "Lists that the fallback made.", registry=registry)
        self.events = Counter("hoplight_events", "Events stored.", registry=registry)
        self.waiting = Gauge("hoplight_waiting", "Requests waiting for the model.", registry=registry)
        self.swaps = Gauge("hoplight_model_swaps", "New models taken up since the start.", registry=registry)
        self.degraded = Gauge("hoplight_degraded", "1 while /health names a problem.", registry=registry)
