load("//tools/bazel:defs.bzl", "unit_test")

unit_test(
    name = "communicator_test",
    deps = [
        "//communicator/client:communicator",
        "//tests/support:fake_cluster",
        "//tests/support:in_parallel",
    ],
)

unit_test(
    name = "tables_test",
    deps = [
        "//communicator/client:session",
        "//tests/support:fake_cluster",
        "//tests/support:in_parallel",
    ],
)
