load("//tools/bazel:defs.bzl", "library")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

library(
    name = "cluster",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/os",
        "//communicator/client",
        "//communicator/transport",
        "//coordinator/election",
        "//server",
        "//tests/support",
        "//tests/support:matchers",
        "//worker/checkpointing",
    ],
)
