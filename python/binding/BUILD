load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "library")

library(
    name = "interpreter",
    deps = [
        "//common:interrupt",
        "@env//:nanobind",
    ],
)

library(
    name = "frames",
    deps = [
        ":interpreter",
        "//communicator/transport:network",
    ],
)

library(
    name = "session",
    deps = [
        ":interpreter",
        "//common:cancellation",
        "//common:future",
        "//communicator/transport:host",
    ],
)

cc_binary(
    name = "_core.so",
    srcs = glob(
        [
            "*.cc",
            "module.h",
            "parts.h",
        ],
        exclude = [
            "frames.cc",
            "interpreter.cc",
        ],
    ),
    # Other extensions may hold other versions of the same inline code.
    linkopts = ["-Wl,--version-script=$(location exports.lds)"],
    linkshared = True,
    visibility = ["//python:__pkg__"],
    deps = [
        "exports.lds",
        ":frames",
        ":session",
        "//common:allocator",
        "//common:text",
        "//communicator/client:communicator",
        "//communicator/client:geo_copy",
        "//communicator/cluster:trainer_link",
        "//communicator/collective:world",
        "//communicator/rpc:rpc_worker",
        "//communicator/rpc:service_client",
        "//communicator/rpc:service_server",
        "//communicator/transport:reserved_port",
        "//dataset:global_shuffle",
        "//dataset:sample_stream",
        "//dataset:slot_batch",
        "//dataset/format:fields",
        "//server:job_server",
        "//table:gradient_pieces",
        "//worker:folder_claim",
        "//worker:saving",
    ],
)
