load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_server"])

library(
    name = "spill",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//proto:server_folder",
        "//table/index",
        "//table/rows",
        "@env//:rocksdb",
    ],
)
