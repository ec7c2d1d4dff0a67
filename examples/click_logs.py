"""Prints a generated click log as csv. The manual's examples train on it.

    python examples/click_logs.py 20000 --seed 1 > train.csv

Every seed draws from the same users and items, so one log can test a model of another.
"""

import argparse
import math
import random

USERS, ITEMS = 1000, 500


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", type=int)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    world = random.Random("world")
    user_effects = [world.gauss(0, 1) for _ in range(USERS)]
    item_effects = [world.gauss(0, 1) for _ in range(ITEMS)]

    draw = random.Random(arguments.seed)
    print("click,user,item,price")
    for _ in range(arguments.rows):
        # A few users and items are frequent, and most are rare.
        user, item = int(USERS * draw.random() ** 2), int(ITEMS * draw.random() ** 2)
        log_price = draw.gauss(0, 1)
        logit = user_effects[user] + item_effects[item] - 0.5 * log_price - 1.5
        click = draw.random() < 1 / (1 + math.exp(-logit))
        print(f"{click:d},u{user},i{item},{20 * math.exp(log_price):.2f}")


if __name__ == "__main__":
    main()
