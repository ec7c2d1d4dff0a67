load("//tools/bazel:python.bzl", "python_module")

python_module(
    name = "_core",
    srcs = glob([
        "**/*.cc",
        "**/*.h",
    ]),
    visibility = ["//python:__pkg__"],
    exports = "exports.lds",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//communicator",
        "//communicator/client",
        "//communicator/cluster",
        "//communicator/collective:world",
        "//communicator/rpc",
        "//communicator/transport:host",
        "//coordinator",
        "//dataset",
        "//dataset/batch",
        "//dataset/features",
        "//gpu",
        "//gpu/cuda:loader",
        "//gpu/nccl",
        "//gpu/pass",
        "//server",
        "//table",
        "//worker",
        "//worker/checkpointing",
    ],
)
