"""What the models that hold a network share: building, training, growing, saving and loading it.

PyTorch is imported only where it is used, since a `SequenceModel` answers without it.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np

from hoplight.data.arrays import Arrays, Bools, Floats, Ints
from hoplight.data.dataset import Dataset
from hoplight.data.queries import QueryBatch
from hoplight.models.base.model import Model, S
from hoplight.nn.item_table import ItemTable
from hoplight.training.run import GradientMemory, Run

if TYPE_CHECKING:
    from torch import Tensor, nn

N = TypeVar("N", bound="nn.Module")
T = TypeVar("T")

_GRADIENT_SIZES = "gradient_sizes."


class NeuralModel(Model[S], Generic[S, N]):
    network: N
    epochs_kept = 1
    """The epochs behind the weights that `fit` kept, by which an update judges how long to train."""
    _gradient_sizes: Mapping[str, Floats] = {}
    """What the optimiser knew when training ended, by the weights' names. An update carries on from there."""

    @abstractmethod
    def build(self) -> N:
        """Indexes `self.data`, and gives an untrained network of its size."""

    @abstractmethod
    def learn(self, run: Run, fresh: Bools | None) -> None:
        """Trains the network: from the start, or else onwards with the `fresh` events."""

    @abstractmethod
    def scores(self, queries: QueryBatch, candidates: Ints) -> "Tensor":
        """`score`, as a tensor."""

    def origins(self, earlier: Dataset) -> Mapping[str, Ints]:
        """For weights whose rows have moved since `earlier`, the old place of each row, or -1. Others only grow."""
        return {}

    def fit(self, run: Run) -> None:
        with self._seeded(run.rng):
            self._install(self.build())
            self._gradient_sizes = {}
            self._learn_with_memory(run, None)

    def update(self, data: Dataset, fresh: Bools, run: Run) -> None:
        self.reindex(data)
        with self._seeded(run.rng):
            self._learn_with_memory(run, fresh)

    def reindex(self, data: Dataset) -> None:
        earlier = self.data
        learned = self.network.state_dict()
        self.data = data
        self._install(self._untrained())
        origins = self.origins(earlier)
        for name, weights in self.network.state_dict().items():
            if name in origins:
                kept = np.flatnonzero(origins[name] >= 0)
                weights[kept] = learned[name][origins[name][kept]]
            elif name in learned:
                weights[tuple(slice(size) for size in learned[name].shape)] = learned[name]
        self._gradient_sizes = {
            name: _moved(self._gradient_sizes[name], weights.shape[:1], origins.get(name))
            for name, weights in self.network.named_parameters()
            if name in self._gradient_sizes
        }

    def score(self, queries: QueryBatch, candidates: Ints) -> Floats:
        import torch

        with torch.inference_mode():
            return self.scores(queries, candidates).cpu().numpy()

    def weights(self) -> Arrays:
        return {name: values.cpu().numpy() for name, values in self.network.state_dict().items()}

    def take_weights(self, weights: Arrays) -> None:
        import torch

        self._install(self._untrained())
        self.network.load_state_dict({name: torch.from_numpy(weights[name]) for name in self.network.state_dict()})

    def state(self) -> Arrays:
        sizes = {_GRADIENT_SIZES + name: by_row for name, by_row in self._gradient_sizes.items()}
        return self.weights() | sizes | {"epochs_kept": np.array([self.epochs_kept])}

    def restore(self, state: Arrays) -> None:
        self.epochs_kept = int(state["epochs_kept"][0])
        self._gradient_sizes = {
            name.removeprefix(_GRADIENT_SIZES): by_row
            for name, by_row in state.items()
            if name.startswith(_GRADIENT_SIZES)
        }
        self.take_weights({name: one for name, one in state.items() if not name.startswith(_GRADIENT_SIZES)})

    def cached(self, compute: Callable[..., T], *arguments: int) -> T:
        """The result of a method, kept until the weights change: item vectors, for instance."""
        key = compute.__name__, *arguments
        if key not in self._cache:
            with self._without_gradients():
                self._cache[key] = compute(*arguments)
        result: T = self._cache[key]
        return result

    def successor(self, data: Dataset) -> Self:
        """Where `with_items` starts: one over `data` that shares everything else, with an empty cache."""
        grown = copy.copy(self)
        grown.data = data
        grown.forget()
        return grown

    def remember(self, compute: Callable[..., T], result: T, *arguments: int) -> None:
        """Makes this the `cached` result."""
        self._cache[compute.__name__, *arguments] = result

    def forget(self) -> None:
        """Empties the cache."""
        self._cache: dict[tuple[Any, ...], Any] = {}

    def _without_gradients(self) -> AbstractContextManager[None]:
        return _outside_autograd()

    def _seeded(self, rng: np.random.Generator) -> AbstractContextManager[None]:
        from hoplight.training.devices import find_device, seeded

        return seeded(rng, find_device(self.device))

    def _learn_with_memory(self, run: Run, fresh: Bools | None) -> None:
        from hoplight.nn.layers import tensor

        sizes: dict[Tensor, Tensor] = {
            weights: tensor(self._gradient_sizes[name], weights)
            for name, weights in self.network.named_parameters()
            if name in self._gradient_sizes
        }
        self.learn(replace(run, memory=GradientMemory(sizes, is_update=fresh is not None)), fresh)
        self._gradient_sizes = {
            name: sizes[weights].cpu().numpy() for name, weights in self.network.named_parameters() if weights in sizes
        }

    def _untrained(self) -> N:
        with self._seeded(np.random.default_rng(0)):
            return self.build()

    def _install(self, network: N) -> None:
        from hoplight.training.loop import on_change

        self.network = network.to(self.device).eval()
        self.forget()
        on_change(self.network, self.forget)


@contextmanager
def _outside_autograd() -> Iterator[None]:
    """What is computed here has no gradient, and yet training may use it."""
    import torch

    with torch.inference_mode(False), torch.no_grad():
        yield


def _moved(by_row: Floats, shape: tuple[int, ...], origins: Ints | None) -> Floats:
    """The values of the rows that there are now, with 0 for a new one."""
    if not shape:
        return by_row
    origins = np.arange(len(by_row)) if origins is None else origins
    kept = np.flatnonzero(origins >= 0)
    moved = np.zeros(shape, by_row.dtype)
    moved[kept] = by_row[origins[kept]]
    return moved


class EncodingModel(NeuralModel[S, N]):
    """A model whose item vectors take a pass of its network. They are stored, so that loading takes no such pass."""

    items_at_once: int

    @abstractmethod
    def encode(self, items: Ints) -> "Tensor":
        """Some items' vectors."""

    @abstractmethod
    def offsets(self) -> "Tensor":
        """What each item's score gains, whatever the query."""

    @property
    def table(self) -> ItemTable:
        return self.cached(self._table)

    def forget(self) -> None:
        super().forget()
        self._stored_vectors: Floats | None = None

    def follow(self, earlier: Self, vectors: "Tensor", offsets: "Tensor") -> None:
        """Takes the table of an `earlier` model, with these rows for the added items."""
        self.remember(self._table, earlier.table.followed_by(vectors, offsets, self.data.catalogue.everything))

    def reweigh(self, setting: str, value: float) -> None:
        """Changes a setting that bears on the offsets, and keeps the vectors."""
        self.settings = self.settings.model_copy(update={setting: value})
        with self._without_gradients():
            self.table.offsets = self.offsets()

    def item_vectors(self) -> Floats:
        vectors: Tensor = self.table.vectors
        return vectors.cpu().numpy()

    def state(self) -> Arrays:
        return super().state() | {"item_vectors": self.item_vectors()}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self._stored_vectors = state["item_vectors"]

    def _table(self) -> ItemTable:
        everything = self.data.catalogue.everything
        offsets = self.offsets()
        if (stored := self._stored_vectors) is not None:
            self._stored_vectors = None  # The table may keep a rounded copy in their place.
            # A copy is aligned as the fitted vectors were, and BLAS rounds by alignment.
            return ItemTable(offsets.new_tensor(stored), offsets, everything)
        vectors = offsets.new_empty(everything.size, self.encode(everything[0, :1]).shape[1])
        for block in np.array_split(everything[0], 1 + everything.size // self.items_at_once):
            vectors[block] = self.encode(block)
        return ItemTable(vectors, offsets, everything)
