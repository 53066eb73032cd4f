"""The placements being served and their models, kept up with `site.toml`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hoplight.errors import HoplightError, cause_of, unknown_name
from hoplight.recommender.rules import RuleError
from hoplight.server.answers import try_out
from hoplight.server.health import Health
from hoplight.server.live import LiveModel
from hoplight.server.options import Options
from hoplight.server.placements import Placement, SettingError, Site, Variant, located, parse_site
from hoplight.server.problems import FieldError, log
from hoplight.store import Store
from hoplight.store.contract import StoreError

# A folder that the file names may be put in place after it.
_RETRY_SECONDS = 10


@dataclass(frozen=True)
class Served:
    """A site, and the model for each folder that its variants name. None stands for the server's own."""

    site: Site
    models: dict[str | None, LiveModel]

    def placement(self, name: str) -> Placement:
        if not self.site.placements:
            raise FieldError("placement", "this server has none. Start it with --config site.toml.")
        if name not in self.site.placements:
            raise FieldError("placement", str(unknown_name("placement", name, self.site.placements)))
        return self.site.placements[name]


class LiveSite:
    """`served` is replaced whole, by the thread that makes models."""

    def __init__(self, options: Options, store: Store, health: Health, main_model: LiveModel) -> None:
        self._options = options
        self._own_folder = options.model.resolve()
        self._store = store
        self._health = health
        self._main_model = main_model
        self._others: dict[Path, tuple[LiveModel, Health]] = {}
        self._text = self._latest_text = ""
        self._refused: tuple[str, float] | None = None
        self._warmed: list[object] = []
        self.served = Served(Site({}, 0), {None: main_model})
        if options.config is not None:
            self._take_up(options.config, _read(options.config))

    @property
    def models(self) -> dict[Path, LiveModel]:
        """By their folders, the server's own among them."""
        return {self._own_folder: self._main_model} | {one: live for one, (live, _) in self._others.items()}

    def catch_up(self) -> None:
        """Gives the variants' models the store's latest changes to the catalogue."""
        for live, _ in self._others.values():
            live.catch_up()

    def refresh(self) -> None:
        if self._options.config is None:
            return
        for live, _ in self._others.values():
            live.refresh()
        stale = [str(folder) for folder, (_, health) in self._others.items() if "model" in health.problems]
        self._health.report("variant model", f"Cannot load the newest {', '.join(stale)}." if stale else None)
        try:
            self._follow(self._options.config)
        except StoreError:
            return
        except HoplightError as error:
            self._health.report_anew("placements", f"Still serving the earlier placements. {error}")
        self._warm_up()

    def _follow(self, file: Path) -> None:
        text = _read(file)
        # A file that is being written may be valid, and not whole.
        is_settled = text == self._latest_text
        self._latest_text = text
        if text == self._text:
            self._health.report("placements", None)
        elif is_settled and not (self._refused and self._refused[0] == text and time.monotonic() < self._refused[1]):
            self._refused = text, time.monotonic() + _RETRY_SECONDS
            self._take_up(file, text)
            self._refused = None
            self._health.report("placements", None)
            log.info("Now serving the placements %s.", ", ".join(self.served.site.placements))

    def _take_up(self, file: Path, text: str) -> None:
        models: dict[str | None, LiveModel] = {None: self._main_model}
        others: dict[Path, tuple[LiveModel, Health]] = {}
        try:
            site = parse_site(text)
            for placement, variant in _variants_of(site):
                with _blaming_setting(placement, variant, "model"):
                    if variant.model is not None:
                        models[variant.model] = self._model_in(file.parent / variant.model, others)
                with _blaming_setting(placement, variant, "where"):
                    try_out(models[variant.model].model, variant.fields, variant.explore)
        except SettingError as error:
            raise located(error, file, text) from None
        self._others = others
        self._text = text
        self.served = Served(site, models)

    def _model_in(self, folder: Path, others: dict[Path, tuple[LiveModel, Health]]) -> LiveModel:
        place = folder.resolve()
        if place == self._options.model.resolve():
            return self._main_model
        if place not in others:
            health = Health()
            loaded = self._others.get(place)
            options = replace(self._options, model=folder)
            others[place] = loaded or (LiveModel(options, self._store, health, self._main_model.peers), health)
        return others[place][0]

    def _warm_up(self) -> None:
        """Works out a new model's rules here, so that few requests have to."""
        models = self.served.models
        rulebooks: list[object] = [live.model.rulebook for live in models.values()]
        if rulebooks != self._warmed:
            self._warmed = rulebooks
            for placement, variant in _variants_of(self.served.site):
                try:
                    try_out(models[variant.model].model, variant.fields, variant.explore)
                except HoplightError as error:
                    log.error("The new model cannot answer for %s. %s", placement.design.placement, error)


def _variants_of(site: Site) -> list[tuple[Placement, Variant]]:
    return [(placement, variant) for placement in site.placements.values() for variant in placement.variants.values()]


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise HoplightError(f"Cannot read {file}: {cause_of(error)}. Give --config a TOML file in UTF-8.") from None


@contextmanager
def _blaming_setting(placement: Placement, variant: Variant, likely_field: str) -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except HoplightError as error:
        field = error.field if isinstance(error, FieldError | RuleError) else likely_field
        own_key, of_variant = placement.tables[list(placement.variants).index(variant.name)]
        shared_key, shared = placement.tables[-1]
        key = shared_key if field in shared and field not in of_variant else own_key
        raise SettingError((*key, field), str(error)) from None
