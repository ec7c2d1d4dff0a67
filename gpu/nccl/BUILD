load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_gpu"])

library(
    name = "nccl",
    deps = [
        "//common/concurrency",
        "//communicator/collective",
        "//communicator/collective:world",
        "//communicator/collective/algorithms",
        "//gpu/device",
    ],
)

unit_tests(deps = [
    ":nccl",
    "//tests/support",
    "//tests/support/gpu:fake_links",
])
