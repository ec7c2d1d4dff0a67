load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "security",
    deps = [
        "//common",
        "//common/os",
        "@env//:sodium",
    ],
)
