load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//:from_table"])

library(
    name = "cold_store",
    deps = [":cursor"],
)

library(
    name = "cursor",
    deps = [
        ":entry",
        ":shards",
        "//common:status",
    ],
)

library(
    name = "cut",
    deps = [
        ":entry_store",
        ":history",
    ],
)

library(
    name = "day",
    deps = [
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "entry",
    deps = [
        ":day",
        "//common:hash",
    ],
)

library(
    name = "entry_store",
    deps = [
        ":entry",
        ":shard_index",
        ":slab_arena",
    ],
)

library(
    name = "frozen_table",
    deps = [":table"],
)

library(
    name = "heat",
    deps = [":entry_store"],
)

library(
    name = "history",
    deps = [":entry"],
)

library(
    name = "shrink_rule",
    deps = [
        ":entry",
        "//common:status",
    ],
)

library(
    name = "tiers",
    deps = [
        ":cold_store",
        ":cut",
        ":entry_store",
        ":heat",
    ],
)

library(
    name = "key_set",
    deps = ["//common:hash"],
)

library(
    name = "kernels",
    textual_hdrs = [
        "kernels.cc",
    ],
    deps = [
        ":rule_constants",
        ":spec",
        ":vector_targets",
        "//common:flush_denormals",
    ],
)

library(name = "missing")

library(
    name = "parameters",
    deps = [
        ":entry",
        ":spec",
        ":values",
        "//common:hash",
        "//common:interrupt",
    ],
)

library(
    name = "row_initializer",
    deps = [
        ":spec",
        "//common:hash",
        "//common:random",
    ],
)

library(name = "row_ops")

library(
    name = "rule_constants",
    textual_hdrs = ["optimizer_rules.inc"],
    deps = ["//common:anywhere"],
)

library(
    name = "shard_index",
    deps = [
        ":row_ops",
        ":shards",
        ":slab_arena",
    ],
)

library(
    name = "shard_order",
    deps = [
        ":row_ops",
        ":shards",
        "//common:buffer",
        "//common:hash",
    ],
)

library(
    name = "shards",
    deps = ["//common:hash"],
)

library(name = "slab_arena")

library(
    name = "spec",
    deps = [
        ":admission",
        ":rule_constants",
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "spec_codec",
    deps = [
        ":spec",
        "//common:status",
        "//proto:table",
    ],
)

library(
    name = "table",
    deps = [
        ":counting",
        ":existing",
        ":history",
        ":kernels",
        ":missing",
        ":row_initializer",
        ":row_ops",
        ":shrink_rule",
        ":spec",
        ":tiers",
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "values",
    deps = [
        ":entry",
        ":kernels",
        ":spec",
        "//common:hash",
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "vector_targets",
    textual_hdrs = ["vector_columns.inc"],
    deps = ["@env//:highway"],
)

unit_test(
    name = "kernels_test",
    deps = [
        ":kernels",
        ":table",
        ":values",
        "//common:random",
        "//tests/support:reference_row",
    ],
)

unit_test(
    name = "table_test",
    deps = [
        ":shard_order",
        ":spec_codec",
        ":table",
        "//common:random",
    ],
)

library(name = "existing")

library(
    name = "gradient_pieces",
    deps = [
        ":key_set",
        ":parameters",
        ":row_ops",
        ":values",
    ],
)

library(
    name = "admission",
    deps = [
        "//common:random",
    ],
)

library(
    name = "whole_row",
)

library(
    name = "layered_rows",
    deps = [":key_set"],
)

unit_test(
    name = "layered_rows_test",
    deps = [
        ":layered_rows",
        "//common:random",
    ],
)

library(
    name = "counting",
    deps = [
        "//common:anywhere",
        "//common:hash",
    ],
)
