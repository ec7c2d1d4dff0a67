load("//tools/bazel:defs.bzl", "unit_tests")

unit_tests(
    size = "large",
    data = [
        "//tests/stored:checkpoint_and_server",
        "//tools/cli:parashard",
    ],
    deps = [
        "//checkpoint",
        "//common",
        "//communicator",
        "//communicator/client",
        "//communicator/transport",
        "//communicator/transport:host",
        "//communicator/transport/security",
        "//communicator/transport/zmq",
        "//coordinator",
        "//server",
        "//table",
        "//tests/support",
        "//tests/support/cluster",
        "@env//:zeromq",
    ],
)
