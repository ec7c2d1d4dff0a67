load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "collective",
    exclude = [
        "host_group",
        "world",
    ],
    deps = [
        "//common",
        "//common/concurrency",
    ],
)

library(
    name = "world",
    units = [
        "world",
        "host_group",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":collective",
        "//common/concurrency",
        "//communicator/collective/algorithms",
        "//communicator/collective/messaging",
    ],
)

unit_tests(deps = [
    ":world",
    "//common",
    "//communicator/collective/algorithms",
    "//tests/support",
])
