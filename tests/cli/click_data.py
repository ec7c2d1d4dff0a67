"""Generated data, and reference metrics."""

import math
import random

HEADER = "click,user,item,price\n"

DEFAULT_JOB = """
[data]
train = ["train.csv"]
test = ["test.csv"]
label = "click"
dense = ["price"]
"""
# This one trains exactly the epochs that it is told to, and by default one.
JOB = DEFAULT_JOB + "validation = 0\n"


def pair_rows(count, seed):
    """Rows in which neither the user nor the item alone says anything about a click."""
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        user, item = draw.randrange(40), draw.randrange(40)
        click = draw.random() < (0.9 if user % 2 == item % 2 else 0.1)
        rows.append(f"{click:d},u{user},i{item},{draw.expovariate(0.1):.2f}\n")
    return rows


def noisy_rows(count, seed, users=3000):
    """Only the item says anything, and there are enough users to learn the noise by heart."""
    draw = random.Random(seed)
    rows = []
    for _ in range(count):
        user, item = draw.randrange(users), draw.randrange(40)
        rows.append(f"{draw.random() < 0.2 + 0.5 * (item % 2):d},u{user},i{item},1.5\n")
    return rows


def write_pair_job(work, train_rows=2000, job=JOB):
    work.write("train.csv", HEADER + "".join(pair_rows(train_rows, 0)))
    work.write("test.csv", HEADER + "".join(pair_rows(1000, 1)))
    work.write("job.toml", job)


def auc(scores, labels):
    positives = [score for score, label in zip(scores, labels, strict=True) if label]
    negatives = [score for score, label in zip(scores, labels, strict=True) if not label]
    ordered = sum((p > n) + (p == n) / 2 for p in positives for n in negatives)
    return ordered / len(positives) / len(negatives)


def log_loss(scores, labels):
    pairs = zip(scores, labels, strict=True)
    return -sum(math.log(score if label else 1 - score) for score, label in pairs) / len(scores)
