"""The command line: a thin shell over the Python API. Commands import the library only once they run."""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from hoplight.cli.process import tolerate_narrow_encodings, tune_memory, tune_threads
from hoplight.errors import HoplightError
from hoplight.machine import check_address_space

app = App(
    name="hoplight",
    help="Recommendations that say why, from your own tables.",
    default_parameter=Parameter(negative=(), allow_repeating=True),
    help_format="plaintext",
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)

_COMMANDS = {
    "demo": ("demo", "Fit a small film catalogue, and print explained recommendations."),
    "inspect": ("fit", "Say what was read, and which tasks and models the data supports."),
    "prepare": ("prepare", "Filter and split a download as the papers did."),
    "fit": ("fit", "Fit a model, and compare it with the baselines."),
    "recommend": ("recommend", "Recommend items for a user, a history, a session or an item."),
    "contexts": ("recommend", "List an item's main contexts, with the related items under each."),
    "predict": ("recommend", "Predict a rating or a click probability for each pair."),
    "evaluate": ("evaluate", "Compare models on held-out data."),
    "tune": ("tune", "Search a model's settings, within a time budget."),
    "update": ("update", "Teach a model new data, from files or from the server's event store."),
    "export": ("export", "Write everyone's top-k, and the vectors of items and users, as Parquet."),
    "audience": ("export", "List the users who are most likely to convert on an item."),
    "serve": ("serve", "Answer HTTP requests, take live events, and show the explorer."),
    "results": ("results", "Compare the variants of a placement."),
    "prune": ("results", "Remove old events that every model has learned from the server's store."),
}
for _place, (_name, (_module, _help)) in enumerate(_COMMANDS.items()):
    app.command(f"hoplight.cli.{_module}:{_name}", name=_name, help=_help, sort_key=_place)


def main(arguments: Sequence[str] | None = None) -> int:
    tune_memory()
    tune_threads()
    tolerate_narrow_encodings()
    try:
        check_address_space()
        app(arguments, exit_on_error=False, print_error=False)
    except (HoplightError, CycloptsError) as error:
        hint = " See --help." if isinstance(error, CycloptsError) else ""
        message = "".join(char if char.isprintable() else " " for char in str(error))
        print(f"hoplight: {message}{hint}", file=sys.stderr)
        return 2
    except MemoryError:
        print("hoplight: there is not enough memory. Give a part of the data, or raise the limit.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("hoplight: interrupted.", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # Python flushes standard output once more as it ends.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0
