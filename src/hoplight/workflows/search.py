"""The Optuna study behind `tune`. Only this module needs the `tune` extra to be imported."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from hoplight.errors import HoplightError
from hoplight.models.base.settings import Range

# Optuna's own ten would be most of a short search.
_RANDOM_TRIALS = 5


@dataclass(frozen=True)
class Finished:
    number: int
    options: dict[str, Any]
    score: float
    seconds: float


class Search:
    """Proposes options, and remembers their scores: in `file` under `name`, or else in memory."""

    def __init__(
        self,
        space: Mapping[str, Range | tuple[Any, ...]],
        file: str | os.PathLike[str] | None,
        name: str,
        is_lower_better: bool,
        seed: int,
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.space, self._sign = space, 1 if is_lower_better else -1
        try:
            self._study = optuna.create_study(
                storage=None if file is None else _journal(Path(file)),
                study_name=name,
                direction="minimize" if is_lower_better else "maximize",
                load_if_exists=True,
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = getattr(error, "strerror", None) or "it is damaged, or another kind of file"
            raise HoplightError(f"Cannot use the study file {file}: {cause}. Name another with --study.") from None
        # A resumed search would otherwise draw the same first options again.
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=(seed + len(self._study.trials)) % 2**32
        )
        self._is_untuned_due = all(one.options for one in self.finished)

    @property
    def finished(self) -> list[Finished]:
        """Best first, and the earlier of two that tie."""
        trials = self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        found = [
            Finished(one.number, one.user_attrs["options"], one.values[0], one.user_attrs["seconds"]) for one in trials
        ]
        return sorted(found, key=lambda one: self._sign * one.score)

    @property
    def quickest(self) -> float:
        """The seconds that the shortest trial took."""
        return min((one.seconds for one in self.finished), default=0.0)

    def ask(self) -> tuple[optuna.Trial, dict[str, Any]]:
        """The first trial changes nothing, so that the best is never worse than the model as given."""
        trial, space = self._study.ask(), {} if self._is_untuned_due else self.space
        self._is_untuned_due = False
        return trial, {name: _suggest(trial, name, values) for name, values in space.items()}

    def tell(self, trial: optuna.Trial, options: dict[str, Any], score: float | None, seconds: float) -> None:
        trial.set_user_attr("options", options)
        trial.set_user_attr("seconds", seconds)
        self._study.tell(trial, score, TrialState.FAIL if score is None else TrialState.COMPLETE)


def _journal(path: Path) -> JournalStorage:
    # Optuna passes over a line that it cannot read, and would append to whatever file this is.
    if path.exists():
        with path.open("rb") as file:
            if not b'{"op_code"'.startswith(file.read(10)):
                raise ValueError(path)
    return JournalStorage(JournalFileBackend(str(path), JournalFileOpenLock(str(path))))


def _suggest(trial: optuna.Trial, name: str, values: Range | tuple[Any, ...]) -> Any:
    if not isinstance(values, Range):
        # Optuna stores only plain choices, and a setting may be a tuple.
        by_text = {repr(value): value for value in values}
        return by_text[trial.suggest_categorical(name, [*by_text])]
    if isinstance(values.low, int) and isinstance(values.high, int):
        return trial.suggest_int(name, values.low, values.high, log=values.log)
    return float(f"{trial.suggest_float(name, values.low, values.high, log=values.log):.3g}")
