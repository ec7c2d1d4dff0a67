load("//tools/bazel:defs.bzl", "library", "unit_test")

library(
    name = "links",
    visibility = ["//:from_gpu"],
    deps = [
        "//communicator/collective:arithmetic",
        "//gpu/device:backend",
    ],
)

library(
    name = "plan",
    deps = [
        ":links",
        "//communicator/collective:routes",
        "//gpu/device",
    ],
)

library(
    name = "lane",
    deps = [
        ":plan",
        "//common:future",
        "//common:work_queue",
        "//communicator/collective:world",
    ],
)

library(
    name = "device_group",
    visibility = ["//:from_gpu"],
    deps = [
        ":lane",
        "//communicator/collective:world",
        "//gpu/device",
    ],
)

unit_test(
    name = "device_group_test",
    deps = [
        ":device_group",
        "//tests/support:fake_links",
        "//tests/support:fake_world",
        "//tests/support:in_parallel",
    ],
)
