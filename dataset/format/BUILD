load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//dataset:__subpackages__"])

library(
    name = "cells",
    deps = [
        ":fields",
        "//common:status",
        "//common:text",
        "//dataset/input:records",
    ],
)

library(
    name = "columns",
    visibility = ["//:from_dataset"],
    deps = [
        ":options",
        "//common:status",
        "//common:text",
        "//dataset:limits",
        "//dataset:schema",
    ],
)

library(
    name = "csv",
    deps = [
        ":cell_ids",
        ":cells",
        ":columns",
        ":csv_habits",
        ":csv_header",
        ":fields",
        ":file_decimal",
        ":options",
        ":parser",
        "//common:text",
        "//dataset/input:records",
    ],
)

library(
    name = "csv_habits",
    deps = [
        ":cells",
        ":columns",
        ":csv_header",
        ":fields",
        "//common:text",
    ],
)

library(
    name = "csv_header",
    deps = [
        ":cells",
        ":columns",
        ":omissions",
        ":options",
        "//common:text",
        "//dataset/input:records",
    ],
)

library(name = "digits")

library(
    name = "fields",
    visibility = ["//:from_dataset"],
    deps = [
        ":id_text",
        ":options",
        "//common:hash",
        "//common:status",
        "//common:text",
        "//dataset:limits",
        "//dataset:samples",
        "@env//:fast_float",
    ],
)

library(
    name = "libsvm",
    deps = [
        ":fields",
        ":options",
        ":parser",
        "//common:text",
    ],
)

library(
    name = "multislot",
    deps = [
        ":columns",
        ":digits",
        ":omissions",
        ":options",
        ":parser",
        ":slot_values",
        "//common:text",
        "//dataset/input:records",
    ],
)

library(
    name = "options",
    visibility = ["//:from_dataset"],
    deps = [":spelling"],
)

library(
    name = "parser",
    deps = [
        "//common:status",
        "//dataset:samples",
        "//dataset:schema",
        "//dataset/input:records",
    ],
)

library(
    name = "cell_ids",
    deps = [
        ":fields",
        ":id_text",
        ":list_cell",
        ":spelling",
        "//common:hash",
        "//common:status",
        "//common:text",
        "//dataset:samples",
        "//dataset:schema",
    ],
)

library(
    name = "named_slots",
    deps = [
        ":columns",
        ":options",
        ":parser",
        ":slot_values",
        "//common:text",
    ],
)

library(
    name = "slot_plans",
    deps = [
        ":columns",
        ":options",
        "//common:hash",
        "//common:text",
        "//dataset:limits",
        "//dataset:schema",
    ],
)

library(
    name = "slot_values",
    deps = [
        ":fields",
        ":slot_plans",
        "//common:text",
    ],
)

library(
    name = "spelling",
    visibility = ["//:from_dataset"],
)

library(name = "list_cell")

library(
    name = "id_text",
    deps = [":spelling"],
)

library(
    name = "file_decimal",
    deps = [
        ":fields",
        ":options",
        "//common:status",
        "//common:text",
        "//dataset:decimal_evidence",
    ],
)

library(
    name = "omissions",
    deps = [
        ":columns",
        ":fields",
        ":options",
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "slot_order",
    deps = [
        ":columns",
        ":fields",
        ":options",
        "//common:status",
        "//common:text",
        "//dataset/input:records",
    ],
)
