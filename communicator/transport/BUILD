load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//:from_communicator"])

library(
    name = "channel",
    deps = [
        ":pacer",
        ":parcel",
        ":runtime",
        "//common:future",
        "//common:random",
        "//common:text",
    ],
)

library(
    name = "endpoint",
    deps = [
        "//common:descriptor",
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "ipc_folder",
    visibility = ["//visibility:private"],
    deps = [
        "//common:descriptor",
        "//common:random",
    ],
)

library(
    name = "listener",
    deps = [
        ":intake",
        ":message",
        ":ordered_calls",
        ":presence",
        ":responder",
        ":runtime",
        "//common:cancellation",
        "//common:flat",
        "//common:random",
        "//common:text",
        "//proto:status",
    ],
)

library(
    name = "message",
    deps = [
        ":network",
        "//common:flat",
        "//common:status",
        "//common:text",
        "//proto:envelope",
    ],
)

library(
    name = "network",
    deps = [
        ":endpoint",
        "//common:buffer",
        "//common:descriptor",
        "//common:status",
    ],
)

library(
    name = "presence",
    deps = ["//common:clock"],
)

library(
    name = "reactor",
    deps = [
        "//common:descriptor",
        "//common:status",
    ],
)

library(
    name = "runtime",
    deps = [
        ":network",
        ":timeouts",
        "//common:clock",
        "//common:file_system",
        "//common:logger",
        "//common:metrics",
    ],
)

library(
    name = "secret",
    deps = [
        "//common:descriptor",
        "//common:home_folder",
        "//common:status",
        "//common:variables",
        "@env//:sodium",
    ],
)

library(
    name = "settings",
    deps = [
        ":secret",
        "//common:clock",
        "//common:status",
        "//common:text",
        "//common:variables",
    ],
)

library(
    name = "timeouts",
    deps = [
        "//common:clock",
        "//common:status",
        "//common:text",
        "//common:variables",
    ],
)

library(
    name = "zmq_network",
    deps = [
        ":ipc_folder",
        ":network",
        ":reactor",
        ":secret",
        ":settings",
        ":zmq_socket",
        "//common:cores",
        "@env//:zeromq",
    ],
)

library(
    name = "zmq_socket",
    visibility = ["//visibility:private"],
    deps = [
        ":connections",
        ":memory_reader",
        ":name_lookup",
        ":network",
        ":reactor",
        "@env//:zeromq",
    ],
)

library(
    name = "responder",
    deps = [
        ":parcel",
        ":ticket",
        "//common:text",
    ],
)

library(
    name = "ordered_calls",
    deps = [
        ":presence",
        ":responder",
    ],
)

library(
    name = "host",
    visibility = ["//visibility:public"],
    deps = [
        ":metrics_endpoint",
        ":runtime",
        ":zmq_network",
        "//common:descriptor",
        "//common:printable",
        "//common:variables",
        "//communicator/cluster:engine",
    ],
)

library(
    name = "parcel",
    deps = [
        ":message",
        "//common:random",
    ],
)

library(
    name = "memory_reader",
    deps = [
        "//common:buffer",
        "//common:cores",
        "//common:thread_pool",
    ],
)

unit_test(
    name = "transport_test",
    deps = [
        ":channel",
        ":listener",
        ":secret",
        ":zmq_network",
        "//common:flat",
        "//common:work_queue",
        "//tests/support:fakes",
        "//tests/support:in_parallel",
        "@env//:zeromq",
    ],
)

unit_test(
    name = "ordered_calls_test",
    deps = [
        ":channel",
        ":listener",
        ":zmq_network",
        "//common:work_queue",
        "//tests/support:fake_world",
    ],
)

library(
    name = "reserved_port",
    deps = [
        ":endpoint",
        "//common:descriptor",
    ],
)

library(
    name = "metrics_endpoint",
    deps = [
        ":endpoint",
        "//common:descriptor",
        "//common:metrics",
        "@env//:httplib",
    ],
)

library(
    name = "connections",
    deps = [
        ":endpoint",
        "//common:descriptor",
    ],
)

library(
    name = "ticket",
)

library(
    name = "pacer",
)

library(
    name = "request_meter",
    deps = ["//common:metrics"],
)

library(
    name = "intake",
    deps = [
        ":message",
        ":request_meter",
        ":responder",
        ":runtime",
        ":ticket",
    ],
)

unit_test(
    name = "intake_test",
    deps = [
        ":intake",
        "//tests/support:fake_world",
    ],
)

library(
    name = "name_lookup",
    deps = [":endpoint"],
)
