load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

cc_library(
    name = "main",
    hdrs = ["main.h"],
    deps = ["//communicator/transport:host"],
)

cc_binary(
    name = "collectives",
    srcs = ["collectives.cc"],
    deps = [
        ":main",
        "//communicator/collective:world",
    ],
)

cc_binary(
    name = "rpc",
    srcs = ["rpc.cc"],
    deps = [
        ":main",
        "//communicator/rpc:rpc_worker",
    ],
)

cc_binary(
    name = "service",
    srcs = ["service.cc"],
    deps = [
        ":main",
        "//communicator/rpc:service_client",
        "//communicator/rpc:service_server",
    ],
)
