"""Variants of one model, measured on the same test rows."""

from benchmarks.figures import show


def with_settings(fitted, **settings):
    """A copy of a lone model, with other values of settings that only its answers depend on."""
    copy = fitted.copy()
    member = copy.pipeline.best_member
    member.settings = member.settings.model_copy(update=settings)
    return copy


def show_differences(estimates):
    """Each variant's figure, and its difference from the first one's, with a paired 95% interval."""
    first = next(iter(estimates.values()))
    for variant, estimate in estimates.items():
        difference, low, high = (estimate - first).interval()
        show(variant=variant, value=estimate.value, difference=difference, low=low, high=high)
