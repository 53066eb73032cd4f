"""Seconds of RecBole's RippleNet and SR-GNN at the papers' sizes. The arguments are the work and the split."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.utils import get_model, get_trainer

from benchmarks.figures import cpu_seconds, show, timed

TIMED_STEPS = 60
SESSION_BATCH = 100
"""The paper's."""
RANKING_BATCH = 1024
LONGEST_SESSION = 50
SAMPLED_SESSIONS = 8 * RANKING_BATCH
TIMED_QUERIES = 200


def write(suffix, table, **columns):
    """`columns` has the table's columns by RecBole's names."""
    Path("log").mkdir(exist_ok=True)
    typed = {f"{name}:{'token_seq' if name.endswith('_list') else 'token'}": own for name, own in columns.items()}
    table.select(**typed).write_csv(f"log/log.{suffix}", separator="\t")


def configured(name, **options):
    return Config(name, "log", config_dict={"data_path": ".", "use_gpu": False} | options)


def ripplenet(split):
    """One whole epoch. Each user's last ninth is set aside, as it would be for validation."""
    log, graph, links = (
        pl.read_parquet(split / f"train/{name}.parquet") for name in ("interactions", "graph", "links")
    )
    is_held = (pl.int_range(pl.len(), 0, -1) <= pl.len() // 9).over("user")
    parts = {
        "train": log.filter(~is_held),
        "valid": log.filter(is_held),
        "test": pl.read_parquet(split / "test.parquet"),
    }
    for part, rows in parts.items():
        write(f"{part}.inter", rows, user_id="user", item_id="item")
    write("kg", graph, head_id="head", relation_id="relation", tail_id="tail")
    write("link", links, item_id="item", entity_id="entity")
    size = {"embedding_size": 16, "n_memory": 32, "train_batch_size": 1024}
    config = configured("RippleNet", **size, learning_rate=0.02, benchmark_filename=list(parts))
    loader = data_preparation(config, create_dataset(config))[0]
    trainer = get_trainer(config["MODEL_TYPE"], "RippleNet")(config, get_model("RippleNet")(config, loader._dataset))
    show(epoch=cpu_seconds(trainer._train_epoch, loader, 0))


def write_sessions(part, rows):
    clicks = pl.col("session").list.tail(LONGEST_SESSION).list.join(" ")
    numbers = pl.format(part + "{}", pl.int_range(pl.len()))
    write(f"{part}.inter", rows, session_id=numbers, item_id_list=clicks, item_id="item")


def srgnn(split, seconds=cpu_seconds):
    """RecBole pads sessions to the longest, and scores every item. So a sample that keeps both has the same steps."""
    clicks = pl.read_parquet(split / "train/interactions.parquet")
    test = pl.read_parquet(split / "test.parquet").select("session", "item")
    sessions = clicks.group_by("session", maintain_order=True).agg("item")["item"]
    longest = sessions[sessions.list.len().arg_max()].to_list()
    sampled = [longest, *sessions.sample(SAMPLED_SESSIONS, seed=0).to_list()]
    prefixes = [(own[:place], own[place]) for own in sampled for place in range(1, len(own))]
    parts = {
        "train": pl.DataFrame(prefixes, test.schema, orient="row").sample(fraction=1, shuffle=True, seed=0),
        "test": test.sample(SAMPLED_SESSIONS, shuffle=True, seed=0),
        "catalogue": clicks.unique("item").select(session=pl.concat_list("item"), item="item"),
    }
    for part, rows in parts.items():
        write_sessions(part, rows)
    config = configured(
        "SRGNN",
        embedding_size=100,
        USER_ID_FIELD="session_id",
        load_col=None,
        train_neg_sample_args=None,
        benchmark_filename=list(parts),
        alias_of_item_id=["item_id_list"],
    )
    train_set, test_set, _ = create_dataset(config).build()
    model = get_model("SRGNN")(config, train_set)
    optimiser = torch.optim.Adam(model.parameters())

    def seconds_per_row(action, rows, size, count):
        batches = [rows.inter_feat[start : start + size] for start in range(0, size * count, size)]
        return float(np.median([seconds(action, batch) for batch in batches])) / size

    def step(batch):
        optimiser.zero_grad()
        model.calculate_loss(batch).backward()
        optimiser.step()

    @torch.no_grad()
    def rank(batch):
        model.full_sort_predict(batch).topk(20)

    examples = len(clicks) - len(sessions)
    epoch = examples * seconds_per_row(step, train_set, SESSION_BATCH, TIMED_STEPS)
    ranking = len(test) * seconds_per_row(rank, test_set, RANKING_BATCH, SAMPLED_SESSIONS // RANKING_BATCH)
    show(epoch=epoch, ranking=ranking, query=seconds_per_row(rank, test_set, 1, TIMED_QUERIES))


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    del sys.argv[1:]  # RecBole would read them as settings.
    by_the_clock = partial(srgnn, seconds=lambda *call: timed(*call)[1])
    {"ripplenet": ripplenet, "srgnn": srgnn, "srgnn-by-the-clock": by_the_clock}[name](Path(folder))
