"""Jobs whose data has every kind of column, and a plain client of `serve --http`."""

import csv
import http.client
import json
import random

JOB = """
[data]
train = ["train.csv"]
label = "click"
dense = ["price", "age"]
ignore = ["buy", "spend"]
validation = 0
column.age = {buckets = 8}
column.tags = {separator = "|", pooling = "mean", last = 3}
column.terms = {separator = " ", weight_separator = ":"}
column.ts = {time = ["minute", "hour", "weekday", "day", "week", "month", "year"]}
crosses = [["user", "item"], ["item", "age"], ["tags", "price", "vip"], ["ts", "terms"]]
"""
DENSE = ["price", "age"]
SPARSE = ["user", "item", "vip", "tags", "terms", "ts"]
MODELS = ["lr", "fm", "wide_deep", "deepfm"]


def make_rows(count, seed, ids=30):
    """As a csv file has them. A tenth of the cells are empty."""
    draw = random.Random(seed)

    def some(text):
        return [text(draw.randrange(ids)) for _ in range(draw.randint(1, 5))]

    rows = []
    for _ in range(count):
        user, item = draw.randrange(ids), draw.randrange(ids)
        price = draw.choice([0.0, 9.99, round(draw.lognormvariate(2, ids / 30), 2)])
        row = {
            "user": f"ü{user}",
            "item": str(item),
            "vip": draw.choice(["True", "False"]),
            "tags": "|".join(some(lambda number: f"t{number}")),
            "terms": " ".join(some(lambda number: f"w{number}:{draw.uniform(0, 3 * number):.2f}")),
            "ts": str(draw.randrange(1_500_000_000, 1_800_000_000)),
            "price": str(price),
            "age": str(draw.randrange(3 * ids)),
        }
        row = {name: "" if draw.random() < 0.1 else cell for name, cell in row.items()}
        click = draw.random() < 0.2 + 0.6 * (user % 2 == item % 2)
        labels = {
            "click": int(click),
            "buy": int(click and price < 9),
            "spend": 100 + 20 * click + user,
        }
        rows.append(labels | row)
    return rows


def write_csv(work, name, rows):
    with (work.folder / name).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def train(work, *settings, count=1500):
    """Returns rows to score, a third of whose ids are unknown, and what `predict` gives them."""
    write_csv(work, "train.csv", make_rows(count, 0))
    rows = make_rows(300, 1, ids=45)
    rows[0]["price"] = "-0.0"
    write_csv(work, "new.csv", rows)
    work.write("job.toml", JOB)
    work.train(*settings, servers=1, trainers=1)
    return rows, predict(work, "new.csv", *settings)


def predict(work, name, *settings):
    """A list of scores for each label."""
    flags = [f"--set={setting}" for setting in settings]
    lines = work.start("predict", "job.toml", name, *flags).succeed().splitlines()
    return [list(map(float, column)) for column in zip(*map(str.split, lines), strict=True)]


def tensor(name, datatype, data):
    return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data}


def request_for(rows):
    inputs = [tensor(name, "BYTES", [row[name] for row in rows]) for name in SPARSE]
    for name in DENSE:
        inputs.append(
            tensor(name, "FP32", [float(row[name]) if row[name] else None for row in rows])
        )
    return {"inputs": inputs}


class Server:
    def __init__(self, work, *flags, **variables):
        self.run = work.start("serve", "--http", "127.0.0.1:0", *flags, **variables)
        self.run.await_output("http on")
        self.address = self.run.stdout.split()[-1]

    def connect(self):
        return http.client.HTTPConnection(self.address, timeout=120)

    def call(self, path, body=None, headers=None, connection=None):
        """Returns the status, and the reply's JSON."""
        own = connection or self.connect()
        try:
            sent = json.dumps(body) if isinstance(body, dict) else body
            own.request("GET" if body is None else "POST", path, sent, headers or {})
            reply = own.getresponse()
            return reply.status, json.loads(reply.read())
        finally:
            if connection is None:
                own.close()

    def infer(self, body, headers=None, connection=None):
        return self.call("/v2/models/model/infer", body, headers, connection)

    def scores(self, body):
        status, reply = self.infer(body)
        assert status == 200, reply
        return [output["data"] for output in reply["outputs"]]

    def version(self):
        status, reply = self.call("/v2/models/model")
        return int(reply["versions"][0]) if status == 200 else None
