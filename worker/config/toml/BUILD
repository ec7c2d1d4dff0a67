load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_worker"])

library(
    name = "toml",
    deps = [
        "//common",
        "@env//:json",
        "@env//:toml",
    ],
)
