load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_worker"])

library(
    name = "train",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//communicator",
        "//communicator/client",
        "//dataset/batch",
        "//gpu",
        "//gpu/model",
        "//gpu/pass",
        "//model",
        "//proto:model",
        "//table",
        "//table/index",
        "//worker/checkpointing",
        "//worker/config",
        "//worker/context",
        "//worker/data",
        "//worker/evaluate",
        "//worker/report",
    ],
)

unit_tests(deps = [
    ":train",
    "//table",
])
