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
        "//communicator/transport:host",
    ],
)

cc_binary(
    name = "_core.so",
    srcs = [
        "collectives.cc",
        "module.cc",
        "module.h",
        "rpc.cc",
        "services.cc",
    ],
    # Other extensions may hold other versions of the same inline code.
    linkopts = ["-Wl,--version-script=$(location exports.lds)"],
    linkshared = True,
    visibility = ["//python:__pkg__"],
    deps = [
        "exports.lds",
        ":frames",
        ":session",
        "//common:text",
        "//communicator/collective:world",
        "//communicator/rpc:rpc_worker",
        "//communicator/rpc:service_client",
        "//communicator/rpc:service_server",
    ],
)
