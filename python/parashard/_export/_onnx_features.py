"""A model's inputs and feature transforms in ONNX: what ModelCard::Scale and Batch::Gather do.

`card` and `derived` are the two objects of serving/export/card_json.h.
"""

import datetime
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from parashard._export._onnx_graph import Graph, Value
from parashard._features._hashing import hash

Json = dict[str, Any]
# By namespace, the key of each text.
Vocabulary = Mapping[str, Mapping[bytes, int]]

_NOT_A_TIME = np.iinfo(np.int64).min
_NULL_WORDS = (b"NULL", b"null", b"\\N", b"NaN")
# The Gregorian calendar repeats after these, weekdays too.
_YEARS_OF_CYCLE, _DAYS_OF_CYCLE = 400, 146_097
_MAX_YEAR = 9999


class Ids(NamedTuple):
    """One slot's ids. All three tensors are shaped [rows, width]."""

    keys: Value
    width: int | None  # None if the caller chooses it.
    weights: Value | None = None  # None for ones.
    # None if each is present, or else has a key that the model lacks and is alone in its slot.
    is_present: Value | None = None

    def is_single(self) -> bool:
        """Whether each row has exactly one id, of weight 1."""
        return self.width == 1 and self.weights is None and self.is_present is None


class Features:
    """Adds the inputs to the graph, and gives what the model's arithmetic takes."""

    def __init__(
        self,
        graph: Graph,
        card: Json,
        derived: Json,
        lists: Collection[str],
        vocabulary: Vocabulary | None,
    ) -> None:
        self._g, self._card, self._derived = graph, card, derived
        self._lists, self._vocabulary = lists, vocabulary
        raw = self._read_dense()
        self.dense = None if raw is None else self._scale(raw)  # [rows, columns]

        slots = [self._read_slot(index, slot) for index, slot in enumerate(card["slots"])]
        names = [column["name"] for column in card["dense"]]
        for buckets, keys in zip(card.get("buckets", []), derived["buckets"], strict=True):
            assert raw is not None
            place = names.index(buckets["column"])
            slots.append(self._bucket_ids(graph.columns(raw, place, place + 1), buckets, keys))
        slots += [self._cross(cross, slots) for cross in derived["crosses"]]
        # Their weights are 0 where an id is absent.
        self.slots = [
            self._weigh(ids, **how) for ids, how in zip(slots, derived["slots"], strict=True)
        ]

    def _read_dense(self) -> Value | None:
        sparse = {slot["name"] for slot in self._card["slots"]}
        parts = []
        for column in self._derived["dense"]:
            name = column["name"] + ".value" * (column["name"] in sparse)
            if column["width"] > 1:
                parts.append(self._g.input(name, np.float32, column["width"]))
            else:
                parts.append(self._g("Unsqueeze", self._g.input(name, np.float32), [1]))
        return self._g("Concat", *parts, axis=1) if parts else None

    def _signed_log(self, floats: Value) -> Value:
        """In float64. ONNX has no log1p, and next to 0 that is the identity."""
        g = self._g
        value = g.cast(floats, np.float64)
        size = g("Abs", value)
        log = g("Mul", g("Sign", value), g("Log", g("Add", size, np.float64(1))))
        return g("Where", g("Less", size, np.float64(1e-8)), value, log)

    def _scale(self, raw: Value) -> Value:
        g, columns = self._g, self._card["dense"]

        def of_each(name: str, dtype: Any) -> NDArray[Any]:
            return np.array([column[name] for column in columns], dtype)

        centred = g("Sub", self._signed_log(raw), of_each("mean", np.float64))
        scaled = g.cast(g("Div", centred, of_each("deviation", np.float64)), np.float32)
        scaled = g("Where", g("IsNaN", raw), 0.0, scaled)
        if "low" not in columns[0]:
            return scaled
        return g("Min", g("Max", scaled, of_each("low", np.float32)), of_each("high", np.float32))

    def _read_slot(self, index: int, slot: Json) -> Ids:
        ids = self._read_times(slot) if "time" in slot else self._read_ids(slot)
        if "weight_limit" in self._card and ids.weights is not None:
            rules = [rule for rule in self._card["amounts"] if rule["slot"] == index]
            ids = ids._replace(weights=self._scale_weights(ids.keys, ids.weights, rules))
        return self._last(ids, slot["last"]) if "last" in slot else ids

    def _read_ids(self, slot: Json) -> Ids:
        g, name, has_cells = self._g, slot["name"], self._derived["has_cells"]
        is_list = bool(slot["separator"]) or "last" in slot or name in self._lists or not has_cells
        width = [f"ids of {name}"] * is_list
        empty = int(_keys_of([""], slot["namespace"])[0])
        keys = g.input(name, np.int64 if self._vocabulary is None else np.object_, *width)
        if self._vocabulary is not None:
            nulls = (b"", *_NULL_WORDS) if self._card["spelling_rule"] > 1 else (b"",)
            known = {**self._vocabulary.get(slot["namespace"], {}), **dict.fromkeys(nulls, empty)}
            keys = g(
                "LabelEncoder",
                keys,
                domain="ai.onnx.ml",
                keys_strings=list(known),
                values_int64s=list(known.values()),
                default_int64=empty ^ 1,  # Any key that is not the padding and has no row.
            )
        has_weights = slot["weight_separator"] or not has_cells
        weights = g.input(f"{name}.weights", np.float32, *width) if has_weights else None
        if not is_list:
            weights = None if weights is None else g("Unsqueeze", weights, [1])
            return Ids(g("Unsqueeze", keys, [1]), 1, weights)
        # Where ids are numbers, each is valid, so only a weight of 0 can mark the padding.
        is_padding = g("Equal", keys, empty) if has_cells else g("Equal", weights, 0.0)
        return Ids(keys, None, weights, g("Not", is_padding))

    def _read_times(self, slot: Json) -> Ids:
        g = self._g
        given = g("Unsqueeze", g.input(slot["name"], np.int64), [1])
        is_absent = g("Equal", given, _NOT_A_TIME)
        seconds = g("Where", is_absent, 0, given)
        of_day = g("Mod", seconds, 86400)
        days = g("Div", g("Sub", seconds, of_day), 86400)
        of_cycle = g("Mod", days, _DAYS_OF_CYCLE)

        def value_of(part: str) -> tuple[Value, int]:
            """Also gives the largest that it can be."""
            if part in ("minute", "hour"):
                return g("Mod", g("Div", of_day, 60 if part == "minute" else 3600), 60), 59
            value = g.cast(g("Gather", _calendar(part), of_cycle), np.int64)
            if part != "year":
                return value, 53
            cycles = g("Div", g("Sub", days, of_cycle), _DAYS_OF_CYCLE)
            return g(
                "Clip", g("Add", value, g("Mul", cycles, _YEARS_OF_CYCLE)), 0, _MAX_YEAR
            ), _MAX_YEAR

        keys = []
        for part in slot["time"]:
            value, largest = value_of(part)
            texts = [f"{part}={number}" for number in range(largest + 1)]
            keys.append(g("Gather", _keys_of(texts, slot["namespace"]), value))
        is_present = g("Concat", *[g("Not", is_absent)] * len(keys), axis=1)
        return Ids(g("Concat", *keys, axis=1), len(keys), None, is_present)

    def _scale_weights(self, keys: Value, weights: Value, rules: list[Json]) -> Value:
        g, limit = self._g, float(self._card["weight_limit"])
        clipped = g("Clip", weights, -limit, limit)
        if not rules:
            return clipped
        place = g.find(keys, _signed([rule["key"] for rule in rules]))
        center, factor, low, high = (
            g("Gather", np.array([0.0, *(rule[name] for rule in rules)]), place)
            for name in ("center", "factor", "low", "high")
        )
        scaled = g(
            "Min",
            g("Max", g("Mul", g("Sub", self._signed_log(weights), center), factor), low),
            high,
        )
        has_no_rule = g("Or", g("Equal", place, 0), g("Equal", weights, 0.0))
        return g("Where", has_no_rule, clipped, g.cast(scaled, np.float32))

    def _last(self, ids: Ids, count: int) -> Ids:
        if ids.is_present is None or (ids.width is not None and ids.width <= count):
            return ids
        g = self._g
        from_end = g("CumSum", g.cast(ids.is_present, np.int64), 1, reverse=1)
        return ids._replace(is_present=g("And", ids.is_present, g("LessOrEqual", from_end, count)))

    def _all_true(self, integers: Value) -> Value:
        """In their shape."""
        return self._g("Equal", integers, integers)

    def _count_true(self, flags: Value) -> Value:
        return self._g.sum(self._g.cast(flags, np.float32), 1, keeps_axis=True)

    def _bucket_ids(self, value: Value, buckets: Json, keys: Json) -> Ids:
        g, edges = self._g, np.array(buckets["edges"], np.float32)
        is_absent = g("IsNaN", value)
        # No number reaches the last, which keeps the list from being empty.
        bounds = np.append(edges, np.float32("nan"))
        above = g.cast(self._count_true(g("GreaterOrEqual", value, bounds)), np.int64)

        def unless_absent(name: str, place: Value) -> Value:
            return g(
                "Where", is_absent, _signed(keys["absent"]), g("Gather", _signed(keys[name]), place)
            )

        if not buckets["interpolates"] or edges.size == 0:
            return Ids(unless_absent("buckets", above), 1)
        lower, upper = g("Max", g("Sub", above, 1), 0), g("Min", above, len(edges) - 1)
        wide = g.cast(value, np.float64)
        low, high = (g("Gather", edges.astype(np.float64), place) for place in (lower, upper))
        is_between = g("And", g("Greater", wide, low), g("Less", wide, high))
        share = g.cast(g("Div", g("Sub", wide, low), g("Sub", high, low)), np.float32)
        share = g("Where", is_between, share, 0.0)
        parts = [
            (unless_absent("edges", lower), g("Sub", 1.0, share), self._all_true(above)),
            (g("Gather", _signed(keys["edges"]), upper), share, is_between),
        ]
        if buckets["frequent"]:
            frequent = g(
                "LabelEncoder",
                value,
                domain="ai.onnx.ml",
                keys_floats=list(map(float, buckets["frequent"])),
                values_int64s=_signed(keys["frequent"]).tolist(),
                default_int64=0,
            )
            is_frequent = g("Not", g("Equal", frequent, 0))
            parts.append((frequent, g.cast(is_frequent, np.float32), is_frequent))
        all_keys, weights, is_present = (
            g("Concat", *some, axis=1) for some in zip(*parts, strict=True)
        )
        return Ids(all_keys, len(parts), weights, is_present)

    def _mix(self, value: Value) -> Value:
        """Mix of common/hash.h. Sums and products of int64 wrap around as those of uint64 do."""
        g = self._g

        def fold(x: Value, bits: int) -> Value:
            shifted = g("BitShift", g.cast(x, np.uint64), np.uint64(bits), direction="RIGHT")
            return g("BitwiseXor", x, g.cast(shifted, np.int64))

        value = g("Add", value, _signed(0x9E3779B97F4A7C15))
        value = g("Mul", fold(value, 30), _signed(0xBF58476D1CE4E5B9))
        return fold(g("Mul", fold(value, 27), _signed(0x94D049BB133111EB)), 31)

    def _cross(self, cross: Json, slots: list[Ids]) -> Ids:
        g = self._g
        parts = [self._last(slots[slot], cross["max_ids"]) for slot in cross["slots"]]

        def each_pair(operator: str, first: Value, second: Value) -> Value:
            return g(
                "Flatten",
                g(operator, g("Unsqueeze", first, [2]), g("Unsqueeze", second, [1])),
                axis=1,
            )

        so_far = parts[0]._replace(
            keys=self._mix(g("BitwiseXor", _signed(cross["seed"]), self._mix(parts[0].keys)))
        )
        for part in parts[1:]:
            keys = self._mix(each_pair("BitwiseXor", so_far.keys, self._mix(part.keys)))
            width = so_far.width and part.width and so_far.width * part.width
            if so_far.is_single() and part.is_single():
                so_far = Ids(keys, 1)
                continue
            weights = each_pair("Mul", self.weights_of(so_far), self.weights_of(part))
            so_far = Ids(
                keys,
                width,
                weights,
                each_pair("And", self._presence_of(so_far), self._presence_of(part)),
            )
        return so_far

    def _presence_of(self, ids: Ids) -> Value:
        return ids.is_present or self._all_true(ids.keys)

    def weights_of(self, ids: Ids) -> Value:
        return ids.weights or self._g.cast(self._presence_of(ids), np.float32)

    def _weigh(self, ids: Ids, mean: bool, scale: float) -> Ids:
        g = self._g
        if ids.is_present is not None:
            weights = g("Where", ids.is_present, self.weights_of(ids), 0.0)
            if mean:
                weights = g("Div", weights, g("Max", self._count_true(ids.is_present), 1.0))
            ids = Ids(ids.keys, ids.width, weights)
        return (
            ids
            if scale == 1
            else ids._replace(weights=g("Mul", self.weights_of(ids), float(scale)))
        )


def _signed(keys: Any) -> NDArray[np.int64]:
    return np.array(keys, np.uint64).view(np.int64)


def _keys_of(texts: list[str], namespace: str) -> NDArray[np.int64]:
    return hash(texts, namespace).view(np.int64)


def _calendar(part: str) -> NDArray[np.int16]:
    """That part of each day of the cycle that begins with 1970."""
    first = datetime.date(1970, 1, 1).toordinal()
    days = map(datetime.date.fromordinal, range(first, first + _DAYS_OF_CYCLE))
    if part == "weekday":
        return np.array([day.weekday() for day in days], np.int16)
    return np.array(
        [getattr(day.isocalendar() if part == "week" else day, part) for day in days], np.int16
    )
