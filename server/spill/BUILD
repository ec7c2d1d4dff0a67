load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//server:__subpackages__"])

library(
    name = "pinned",
    deps = [
        "//checkpoint:format",
        "//common:file_system",
        "//proto:server_folder",
    ],
)

library(
    name = "rocks_store",
    deps = [
        "//table:cold_store",
        "//table:cursor",
        "//table:shards",
        "@env//:rocksdb",
    ],
)

library(
    name = "spill",
    deps = [
        ":rocks_store",
        "//common:cancellation",
        "//table:cold_store",
        "@env//:rocksdb",
    ],
)

library(
    name = "temporary_folder",
    deps = [
        "//common:descriptor",
        "//common:status",
        "//common:text",
    ],
)
