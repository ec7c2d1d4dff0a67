load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "launch_settings",
    deps = [
        "//communicator/transport:endpoint",
    ],
)

library(
    name = "surroundings",
    deps = [
        ":launch_settings",
        "//common:variables",
        "//communicator/cluster:engine",
        "//communicator/transport:host",
    ],
)

library(
    name = "launch_flags",
    deps = [
        ":launch_settings",
        ":surroundings",
        "//common:descriptor",
        "//common:text",
        "//common:variables",
        "//communicator/cluster:visible_gpus",
    ],
)

library(
    name = "layout",
    deps = [
        ":launch_settings",
        ":surroundings",
        "//communicator/cluster:own_host",
        "//communicator/cluster:role",
        "//communicator/transport:reserved_port",
    ],
)

library(
    name = "launcher_link",
    deps = [
        "//common:descriptor",
    ],
)

library(
    name = "process_log",
    deps = [
        "//common:descriptor",
        "//common:file_system",
    ],
)

library(
    name = "supervisor",
    deps = [
        ":launcher_link",
        ":layout",
        ":process_log",
        "//common:clock",
        "//common:out_of_memory",
        "//common:subprocess",
        "//common:text",
    ],
)

library(
    name = "other_nodes",
    deps = [
        ":layout",
        "//communicator/cluster:persistence",
        "//communicator/cluster:rendezvous",
    ],
)

library(
    name = "launcher",
    deps = [
        ":launch_settings",
        ":other_nodes",
        ":supervisor",
        "//common:cancellation",
        "//common:random",
        "//common:termination",
        "//common:text",
        "//communicator/transport:runtime",
    ],
)
