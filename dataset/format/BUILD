load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//dataset:__subpackages__"])

library(
    name = "cells",
    deps = [
        ":fields",
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "columns",
    deps = [
        ":options",
        "//common:status",
        "//common:text",
        "//dataset:schema",
    ],
)

library(
    name = "csv",
    deps = [
        ":cells",
        ":columns",
        ":csv_habits",
        ":csv_header",
        ":fields",
        ":options",
        ":parser",
        "//common:hash",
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
        ":options",
        "//dataset/input:records",
    ],
)

library(
    name = "fields",
    visibility = ["//:from_dataset"],
    deps = [
        ":options",
        "//common:status",
        "//common:text",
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
        ":fields",
        ":options",
        ":parser",
        "//common:hash",
        "//common:text",
        "//dataset/input:records",
    ],
)

library(
    name = "options",
    visibility = ["//:from_dataset"],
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
