"""Generated logs with ordinary drift, and the faults that a pipeline can put in them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness import Workspace
from online_jobs import metrics

Columns = dict[str, np.ndarray]
FIRST_DAY = 20260301


@dataclass(frozen=True)
class World:
    passes: int = 8
    rows: int = 6000
    users: int = 300
    bias: float = -1.5  # The log odds of a click, before users, items and prices.
    swing: float = 0  # The click rate goes this share above and below its mean each day.
    turnover: float = 0  # The share of the ids that make way for new ones with each pass.
    night_rows: int | None = None  # Of a day's third and fourth passes.
    label: str = "click"  # Or "seconds", which is skewed and often 0, or "gain", of either sign.
    has_context: bool = False  # Adds a date, a session id, an hour and a timestamp.
    padding: int = 0  # Bytes of a column with one value. A window takes at least 1 MiB of a file.
    seed: int = 0

    def partition(self, moment: int) -> Columns:
        draw = np.random.default_rng([self.seed, moment])
        is_night = self.night_rows is not None and moment % self.passes in (2, 3)
        rows = self.night_rows if is_night and self.night_rows else self.rows
        user = draw.integers(0, self.users, rows) + int(moment * self.turnover * self.users)
        item = draw.integers(0, 100, rows) + int(moment * self.turnover * 100)
        appeal = np.random.default_rng(self.seed).normal(0, 1, (2, 200_000))
        log_price = draw.normal(0, 0.7, rows)
        signal = appeal[0, user] + appeal[1, item] - 0.5 * log_price
        level = 1 + self.swing * math.sin(2 * math.pi * (moment + self.seed) / self.passes)
        label = (draw.random(rows) < level / (1 + np.exp(-self.bias - signal))).astype(float)
        if self.label == "seconds":
            label *= np.round(np.exp(3 + 0.3 * signal + draw.normal(0, 1, rows)), 1)
        elif self.label == "gain":
            label = np.round(signal + draw.normal(level - 1, 1, rows), 3)
        columns = {
            "label": label,
            "user": np.char.add("u", user.astype(str)),
            "item": np.char.add("i", item.astype(str)),
            "price": np.round(20 * np.exp(log_price), 2),
        }
        if self.has_context:
            hour = moment * 24 // self.passes
            columns["date"] = np.full(rows, f"d{moment // self.passes}")
            columns["session"] = np.char.add(f"s{moment}-", (user // 3).astype(str))
            columns["hour"] = np.full(rows, hour % 24)
            columns["time"] = 1_772_323_200 + 3600 * hour + draw.integers(0, 3600, rows)
        if self.padding:
            columns["padding"] = np.full(rows, "x" * self.padding)
        return columns

    def name(self, moment: int) -> str:
        return f"{FIRST_DAY + moment // self.passes}/{moment % self.passes}"

    def write(self, work: Workspace, path: str, columns: Columns) -> None:
        cells = [values.astype(str).tolist() for values in columns.values()]
        lines = [",".join(columns), *map(",".join, zip(*cells, strict=True))]
        work.write(path, "\n".join(lines) + "\n")

    def deliver(self, work: Workspace, days: int, faults: dict[int, str] | None = None) -> None:
        """Writes the job, and `days` of logs. `faults` names some by their moment."""
        dense = ["price", "hour", "time"] if self.has_context else ["price"]
        work.write(
            "job.toml",
            f"""
            data = {{train = ["logs/{{day}}/{{pass}}.csv"], label = "label", dense = {dense}}}
            model.loss = "{"logistic" if self.label == "click" else "squared"}"
            online.first_day = {FIRST_DAY}
            online.last_day = {FIRST_DAY + days - 1}
            online.passes = {self.passes}
            online.done_file = "logs/{{day}}/{{pass}}.csv"
            """,
        )
        for moment in range(days * self.passes):
            columns = self.partition(moment)
            if faults and moment in faults:
                columns |= FAULTS[faults[moment]](columns, np.random.default_rng(moment))
            self.write(work, f"logs/{self.name(moment)}.csv", columns)


def refusals(work: Workspace, folder: str = "model") -> dict[str, str]:
    """Why each partition that gave no version was refused."""
    records = metrics(work, "pass", folder)
    return {line["partition"]: line["reason"] for line in records if "version" not in line}


def _garbage(columns: Columns, draw: np.random.Generator) -> np.ndarray:
    return np.char.add("x", draw.integers(0, 10**9, len(columns["label"])).astype(str))


def _flipped(labels: np.ndarray) -> np.ndarray:
    return 1 - labels if set(labels) <= {0, 1} else -labels


FAULTS: dict[str, Callable[[Columns, np.random.Generator], Columns]] = {
    "flipped labels": lambda c, _: {"label": _flipped(c["label"])},
    "no labels": lambda c, _: {"label": 0 * np.abs(c["label"])},
    "80% of labels lost": lambda c, draw: {
        "label": np.where(draw.random(len(c["label"])) < 0.2, c["label"], 0)
    },
    "shuffled labels": lambda c, draw: {"label": draw.permutation(c["label"])},
    "garbage ids": lambda c, draw: {"user": _garbage(c, draw), "item": _garbage(c, draw)},
    "garbage items": lambda c, draw: {"item": _garbage(c, draw)},
    "one item": lambda c, _: {"item": np.full(len(c["item"]), c["item"][0])},
    "no items": lambda c, _: {"item": np.full(len(c["item"]), "")},
    "no prices": lambda c, _: {"price": np.full(len(c["price"]), "")},
    "prices in cents": lambda c, _: {"price": np.round(100 * c["price"])},
    "5% of prices absurd": lambda c, draw: {
        "price": np.where(draw.random(len(c["price"])) < 0.05, 2**31 - 1, c["price"])
    },
    "labels times 1,000": lambda c, _: {"label": 1000 * c["label"]},
}

WORLDS = {
    "steady": World(),
    "swing": World(swing=0.5),
    "turnover": World(turnover=0.1),
    "small nights": World(night_rows=40, swing=0.5),
    "young model": World(rows=500, users=2000),
    "rare clicks": World(bias=-7.2, rows=20_000, swing=0.5),
    "context columns": World(has_context=True, users=20_000),
    "skewed regression": World(label="seconds", swing=0.5, turnover=0.1, night_rows=40),
    "signed regression": World(label="gain", swing=0.5),
}
