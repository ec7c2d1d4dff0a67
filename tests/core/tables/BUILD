load("//tools/bazel:defs.bzl", "unit_tests")

unit_tests(
    size = "large",
    deps = [
        "//communicator",
        "//communicator/client",
        "//table",
        "//tests/support",
        "//tests/support/cluster",
    ],
)
