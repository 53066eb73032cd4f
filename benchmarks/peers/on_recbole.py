"""RecBole's RippleNet and SR-GNN at the papers' sizes. An epoch is its steps times the median of the first few."""

import itertools
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import KGDataLoaderState, get_model

from benchmarks.figures import latencies, show, timed

TIMED_STEPS = 20
SHARED = {"data_path": ".", "use_gpu": False, "load_col": dict.fromkeys(("inter", "kg", "link"), "*")}


def write(suffix, **columns):
    table = pd.DataFrame(
        {f"{name}:{'float' if name == 'timestamp' else 'token'}": own for name, own in columns.items()}
    )
    Path("log").mkdir(exist_ok=True)
    table.to_csv(f"log/log.{suffix}", sep="\t", index=False)


def trained(name, **options):
    """The model, its training rows, and the seconds of an epoch."""
    everything = {"split": {"RS": [1, 0, 0]}, "order": "TO", "group_by": None}
    config = Config(name, "log", config_dict=SHARED | {"eval_args": everything} | options)
    loader = data_preparation(config, create_dataset(config))[0]
    if name == "RippleNet":
        loader.set_mode(KGDataLoaderState.RS)
    model = get_model(name)(config, loader._dataset)
    optimiser = torch.optim.Adam(model.parameters())

    def step(batch):
        optimiser.zero_grad()
        model.calculate_loss(batch).backward()
        optimiser.step()

    seconds = [timed(step, batch)[1] for batch in itertools.islice(loader, TIMED_STEPS)]
    return model.eval(), loader._dataset, float(np.median(seconds)) * len(loader)


def main(folder):
    log, graph = pd.read_csv(folder / "interactions.csv").query("rating >= 3"), pd.read_csv(folder / "graph.csv")
    write("inter", user_id=log.user, item_id=log.item, timestamp=log.time)
    write("kg", head_id=graph["head"], relation_id=graph.relation, tail_id=graph["tail"])
    write("link", item_id=log.item.unique(), entity_id=log.item.unique())
    epoch = trained("RippleNet", embedding_size=16, n_memory=32, train_batch_size=1024)[2]
    show(peer="recbole", model="ripplenet", paper_epoch_s=epoch)

    write("inter", user_id=log.session, item_id=log.item, timestamp=log.time)
    model, rows, epoch = trained("SRGNN", embedding_size=100, train_batch_size=100, train_neg_sample_args=None)

    @torch.no_grad()
    def ask(places):
        return model.full_sort_predict(rows.inter_feat[places]).topk(10)

    lists = {"1000_lists_s": timed(ask, np.arange(1000))[1]}
    show(peer="recbole", model="srgnn", paper_epoch_s=epoch, **lists, **latencies(ask, np.arange(100)[:, None]))


if __name__ == "__main__":
    main(Path(sys.argv.pop()))  # RecBole would read the argument as a setting.
