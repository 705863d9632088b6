"""Topics and log templates at the defaults, and their speed from raw strings beside the peers."""

import time

import numpy as np
import pandas as pd
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig
from river import cluster, feature_extraction
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from benchmarks.data import print_table
from benchmarks.raw import measure
from driftnest import TopicStream

MODEL = "Xenova/all-MiniLM-L6-v2"
N_TEXTS, N_FOR_TEXTCLUST = 100_000, 2000


def rate(learn, texts):
    began = time.process_time()
    learn(texts)
    return len(texts) / (time.process_time() - began)


def textclust(texts):
    words = feature_extraction.BagOfWords(stop_words=ENGLISH_STOP_WORDS)
    model = cluster.TextClust(real_time_fading=False, auto_r=True)
    for text in texts:
        model.learn_one(words.transform_one(text))


def drain(lines):
    miner = TemplateMiner(config=TemplateMinerConfig())
    for line in lines:
        miner.add_log_message(line)


def renumbered(lines, n_lines):
    """Repeat a sample with other digits, so that no cache has seen the lines."""
    random = np.random.default_rng(0)
    tables = [
        str.maketrans("0123456789", "".join(random.permutation(list("0123456789"))))
        for _ in range(n_lines // len(lines))
    ]
    return [line.translate(table) for table in tables for line in lines]


def main(folder):
    """Neither method has a seed, so one run is the mean of any seeds."""
    topics, articles, languages, logs, raw_logs = (
        sorted((folder.parent / "field" / name).glob("*.parquet"))
        for name in ("topics", "articles", "languages", "logs", "raw_logs")
    )
    rows = [(f"{path.stem}, words", measure(path, text="text")) for path in (*topics, *articles, *languages)]
    rows += [(f"{path.stem}, MiniLM", measure(path, text="text", encoder=MODEL)) for path in topics]
    rows += [
        (
            f"mean of {len(paths)} logs, {name}",
            np.mean([measure(path, text="text", encoder="log") for path in paths], 0),
        )
        for name, paths in (("messages", logs), ("whole lines", raw_logs))
    ]
    print_table(
        ("stream", "AMI", "ARI", "news", "ids"),
        [(name, *(f"{each:.2f}" for each in row[:3]), f"{row[3]:.0f}") for name, row in rows],
    )

    texts = (pd.read_parquet(topics[1])["text"].tolist() * 10)[:N_TEXTS]
    samples = [renumbered(pd.read_parquet(path)["text"].tolist(), N_TEXTS) for path in raw_logs]
    TopicStream().fit(texts[:3000])
    speeds = {
        "words, over River's TextClust": (
            rate(textclust, texts[:N_FOR_TEXTCLUST]),
            rate(TopicStream().fit, texts),
        ),
        "whole log lines, over Drain3": np.median(
            [(rate(drain, each), rate(TopicStream("log").fit, each)) for each in samples], 0
        ),
    }
    cells = [
        (name, f"{peer:,.0f}", f"{ours:,.0f}", f"{ours / peer:.1f}x") for name, (peer, ours) in speeds.items()
    ]
    print_table(("encoder", "the peer's rows/s", "ours", "ratio"), cells)
