load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "library")

cc_binary(
    name = "bench",
    srcs = ["main.cc"],
    deps = [
        ":plain_server",
        ":table_bench",
        "//tools/cli:allocator",
    ],
)

library(
    name = "plain_server",
    deps = [
        ":table_system",
        "//table:row_initializer",
        "@env//:zeromq",
    ],
)

library(
    name = "table_bench",
    deps = [
        ":plain_server",
        "//common:clock",
        "//common:random",
        "//common:status",
    ],
)

library(
    name = "table_system",
    deps = [
        "//common:hash",
        "//common:status",
        "//common:subprocess",
        "//communicator/client:table_client",
        "//communicator/transport:endpoint",
        "//communicator/transport:secret",
        "//communicator/transport:zmq_network",
        "//table:spec",
    ],
)
