load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "schema",
    deps = [
        "//common",
        "//proto:model",
    ],
)
