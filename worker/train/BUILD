load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_worker"])

library(
    name = "train",
    exclude = [
        "batch_feed",
        "batch_loop",
    ],
    deps = [
        ":batch_loop",
        "//common",
        "//common/os",
        "//communicator",
        "//communicator/client",
        "//gpu",
        "//gpu/model",
        "//gpu/pass",
        "//worker/checkpointing",
        "//worker/context",
        "//worker/data",
        "//worker/evaluate",
        "//worker/report",
    ],
)

library(
    name = "batch_loop",
    units = [
        "batch_loop",
        "batch_feed",
    ],
    deps = [
        "//common/concurrency",
        "//dataset/batch",
        "//model",
        "//table",
        "//worker/report",
    ],
)

unit_tests(deps = [
    ":batch_loop",
    "//table",
])
