load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//:from_checkpoint"])

library(
    name = "format",
    visibility = ["//visibility:private"],
    deps = ["//common:status"],
)

library(
    name = "part",
    deps = [
        ":format",
        "//common:buffer",
        "//common:file_system",
        "//common:text",
        "//proto:checkpoint",
        "//table",
        "//table:kernels",
        "//table:shard_order",
        "//table:shards",
    ],
)

library(
    name = "reader",
    deps = [
        ":format",
        ":part",
        ":versions",
        "//common:buffer",
        "//common:file_system",
        "//common:flat",
        "//common:text",
        "//proto:checkpoint",
        "//table:shards",
        "//table:spec",
        "//table:spec_codec",
    ],
)

library(
    name = "versions",
    deps = [
        ":format",
        "//common:file_system",
        "//common:flat",
        "//proto:checkpoint",
        "//table:shards",
    ],
)

unit_test(
    name = "checkpoint_test",
    deps = [
        ":reader",
        ":versions",
        "//common:random",
        "//table:spec_codec",
        "//tests/support:fakes",
    ],
)
