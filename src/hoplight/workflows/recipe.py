"""The options of `prepare`. The command line shows them, so nothing here imports more than it must."""

from dataclasses import dataclass

from hoplight.errors import HoplightError

_MAX_NEGATIVES = 1000
_MAX_DAYS = 36_500


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The steps, in the order in which they run."""

    sessions: bool = False
    """Prepare for the next task: ignore users, split whole sessions, and test on every prefix."""
    linked_only: bool = False
    """Keep only the items that the links table lists."""
    min_rating: float | None = None
    """Keep the rows rated at least this, as plain likes."""
    min_item_count: int = 1
    """Drop the items with fewer rows."""
    min_length: int = 1
    """Drop the users, or sessions, with fewer rows."""
    negatives: int = 0
    """For each like, draw this many items that the user has no row for, with label 0."""
    test_days: float | None = None
    """Test on this many last days."""
    whole_days: bool = False
    """Count --test-days in calendar dates, and leave out the day of the cut."""
    test_latest: float | None = None
    """Test on this share of each user's rows, the latest."""
    test_share: float | None = None
    """Test on this share of all rows, drawn at random."""
    validation_share: float | None = None
    """Set this share of all rows aside too, in validation.parquet."""
    known_users_only: bool = False
    """Drop the users who have no like in training."""
    last_fraction: float | None = None
    """Train on this last fraction of the session examples: 0.015625 for 1/64."""
    seed: int = 0
    """The same seed gives the same split."""

    def check(self, has_test: bool) -> None:
        splits = has_test + sum(split is not None for split in (self.test_days, self.test_latest, self.test_share))
        shares = (self.test_latest, self.test_share, self.validation_share, self.last_fraction)
        rules = {
            "Give one of --test, --test-days, --test-latest and --test-share.": splits == 1,
            "Give shares and fractions between 0 and 1, such as 0.2.": all(s is None or 0 < s < 1 for s in shares),
            f"Give --test-days between 0 and {_MAX_DAYS:,}.": self.test_days is None or 0 < self.test_days <= _MAX_DAYS,
            f"Give --negatives from 0 to {_MAX_NEGATIVES:,}.": 0 <= self.negatives <= _MAX_NEGATIVES,
            "Give --min-item-count and --min-length of 1 or more.": min(self.min_item_count, self.min_length) >= 1,
            "Give a --seed from 0 to 4294967295.": 0 <= self.seed < 2**32,
            "--whole-days needs a whole number of --test-days.": not self.whole_days
            or (self.test_days or 0.5) % 1 == 0,
            "--validation-share needs --test-share.": not self.validation_share or self.test_share,
            "--negatives needs --test-share, since sampled rows have no time.": not self.negatives or self.test_share,
            "--last-fraction needs --sessions.": not self.last_fraction or self.sessions,
            "--sessions needs --test-days or --test.": not self.sessions or self.test_days or has_test,
            "--known-users-only does not go with --sessions.": not (self.sessions and self.known_users_only),
        }
        for message, holds in rules.items():
            if not holds:
                raise HoplightError(message)
