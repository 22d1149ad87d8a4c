"""The reaction reader's macro F1 over the three polarities, and its speed, beside TF-IDF with logistic regression."""

import argparse
import json
import sys
import time
from pathlib import Path

from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline

from oncue.agent.reactions import POLARITIES, Reader

sys.path.append(str(Path(__file__).parents[1] / "scripts/reader"))
import examples


def columns(data):
    data = list(data)
    return [[said, answer] for said, answer, _ in data], [POLARITIES[kinds[0]] for _, _, kinds in data]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="holds sgd/ and abcd/")
    data = parser.parse_args().data
    words = {"ngram_range": (1, 2), "sublinear_tf": True, "token_pattern": r"\w+|[?!]"}
    features = make_column_transformer((TfidfVectorizer(**words), 0), (TfidfVectorizer(**words), 1))
    train = [
        *examples.sgd(data / "sgd/reactions-train.jsonl"),
        *examples.abcd(data / "abcd", "train"),
        *examples.written(),
    ]
    peer = make_pipeline(features, LogisticRegression(C=10, max_iter=300)).fit(*columns(train))
    reader, figures = Reader(), {}
    sets = {"": examples.sgd(data / "sgd/reactions-valid.jsonl"), "abcd_": examples.abcd(data / "abcd", "valid")}
    for prefix, (pairs, right) in zip(sets, map(columns, sets.values()), strict=True):
        for name, read in (("", lambda pair: reader(*pair).polarity), ("tfidf_", lambda pair: peer.predict([pair])[0])):
            started = time.perf_counter()
            found = list(map(read, pairs))
            figures[f"{prefix}{name}ms"] = 1000 * (time.perf_counter() - started) / len(pairs)
            figures[f"{prefix}{name}macro_f1"] = f1_score(right, found, average="macro")
    print(json.dumps({name: round(value, 4) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
