load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_worker"])

library(
    name = "checkpointing",
    deps = [
        "//checkpoint",
        "//common",
        "//common/io",
        "//common/os",
        "//communicator/client",
        "//coordinator",
        "//model",
        "//proto:coordinator",
        "//proto:model",
        "//table",
        "//table/lifecycle",
        "//worker/config",
        "//worker/context",
        "//worker/report",
        "@env//:prometheus",
    ],
)

unit_tests(deps = [":checkpointing"])
