"""Prints a generated click log as csv, or writes it as Parquet. The manual trains on it.

    python examples/click_logs.py 20000 --seed 1 > train.csv

Every seed draws from the same users and items, so one log can test a model of another.
"""

import argparse
import math
import random

USERS, ITEMS = 1000, 500
COLUMNS = ["click", "user", "item", "price"]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--parquet", metavar="FILE")
    arguments = parser.parse_args()

    world = random.Random("world")
    user_effects = [world.gauss(0, 1) for _ in range(USERS)]
    item_effects = [world.gauss(0, 1) for _ in range(ITEMS)]

    draw = random.Random(arguments.seed)
    rows = []
    for _ in range(arguments.rows):
        # A few users and items are frequent, and most are rare.
        user, item = int(USERS * draw.random() ** 2), int(ITEMS * draw.random() ** 2)
        log_price = draw.gauss(0, 1)
        logit = user_effects[user] + item_effects[item] - 0.5 * log_price - 1.5
        click = draw.random() < 1 / (1 + math.exp(-logit))
        rows.append((int(click), f"u{user}", f"i{item}", round(20 * math.exp(log_price), 2)))

    if arguments.parquet:
        import pyarrow.parquet

        table = pyarrow.table(list(map(list, zip(*rows, strict=True))), names=COLUMNS)
        pyarrow.parquet.write_table(table, arguments.parquet)
    else:
        print(",".join(COLUMNS))
        for row in rows:
            print("{},{},{},{:.2f}".format(*row))


if __name__ == "__main__":
    main()
