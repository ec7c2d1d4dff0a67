load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_table"])

library(
    name = "lifecycle",
    deps = [
        "//common",
        "//table/rows",
    ],
)
