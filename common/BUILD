load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//:from_common"])

library(
    name = "buffer",
    visibility = ["//visibility:public"],
)

library(name = "cancellation")

library(name = "clock")

library(
    name = "completion",
    deps = [":interrupt"],
)

library(name = "cores")

library(
    name = "descriptor",
    deps = [":status"],
)

library(
    name = "file_system",
    deps = [
        ":descriptor",
        ":status",
    ],
)

library(
    name = "flat",
    deps = [
        ":buffer",
        ":status",
        "@env//:flatbuffers",
    ],
)

library(
    name = "hash",
    deps = ["@env//:xxhash"],
)

library(name = "json")

library(name = "logger")

library(name = "memory_limit")

unit_test(
    name = "memory_limit_test",
    deps = [":memory_limit"],
)

library(name = "printable")

library(
    name = "random",
    deps = [":hash"],
)

library(
    name = "status",
    visibility = ["//visibility:public"],
)

library(
    name = "subprocess",
    deps = [
        ":descriptor",
        ":status",
    ],
)

library(
    name = "text",
    deps = [
        ":clock",
        ":status",
    ],
)

library(
    name = "thread_pool",
    deps = [
        ":completion",
        ":work_queue",
    ],
)

library(
    name = "variables",
    deps = [
        ":status",
        ":text",
    ],
)

library(
    name = "interrupt",
    visibility = ["//visibility:public"],
    deps = [
        ":clock",
        ":status",
    ],
)

library(
    name = "future",
    visibility = ["//visibility:public"],
    deps = [
        ":interrupt",
    ],
)

library(name = "spinner")

library(name = "work_queue")

unit_test(
    name = "common_test",
    deps = [
        ":cancellation",
        ":clock",
        ":hash",
        ":random",
        ":spinner",
        ":subprocess",
        ":text",
        ":thread_pool",
        "//tests/support:fakes",
    ],
)

library(name = "flush_denormals")

library(
    name = "executor",
    deps = [":work_queue"],
)

library(
    name = "storage_settings",
    deps = [
        ":status",
        ":text",
    ],
)

library(name = "allocator")

library(
    name = "anywhere",
)

library(
    name = "metrics",
    deps = [
        ":clock",
        "@env//:prometheus",
    ],
)

library(
    name = "signals",
    deps = [":status"],
)

library(
    name = "termination",
    deps = [
        ":cancellation",
        ":signals",
    ],
)

library(
    name = "home_folder",
    deps = [":variables"],
)

library(name = "out_of_memory")
