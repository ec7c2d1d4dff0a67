load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "columnar",
    deps = [
        "//common",
        "//dataset/format",
        "//dataset/format/csv",
        "//dataset/format/slots",
        "//dataset/schema",
    ],
)
