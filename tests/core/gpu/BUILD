load("//tools/bazel:defs.bzl", "unit_tests")

unit_tests(deps = [
    "//communicator/client",
    "//gpu/model",
    "//gpu/pass",
    "//table",
    "//tests/support",
    "//tests/support:reference_model",
    "//tests/support/cluster",
    "//tests/support/gpu",
])
