load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "launch",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//communicator/cluster",
        "//communicator/mesh",
        "//communicator/transport",
        "//communicator/transport:host",
        "//coordinator",
    ],
)

unit_tests(deps = [":launch"])
