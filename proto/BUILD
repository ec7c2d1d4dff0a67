load("//tools/bazel:defs.bzl", "flatbuffer_library")

package(default_visibility = ["//:from_common"])

flatbuffer_library(name = "table")

flatbuffer_library(
    name = "checkpoint",
    includes = ["table"],
)

flatbuffer_library(name = "envelope")

flatbuffer_library(name = "coordinator")

flatbuffer_library(
    name = "table_service",
    includes = [
        "checkpoint",
        "table",
    ],
)

flatbuffer_library(name = "link")

flatbuffer_library(name = "model")

flatbuffer_library(name = "online")

flatbuffer_library(
    name = "server_folder",
    includes = [
        "checkpoint",
        "table",
        "table_service",
    ],
)

flatbuffer_library(name = "placement")

flatbuffer_library(name = "replication")

flatbuffer_library(name = "rpc")

flatbuffer_library(name = "collective")

flatbuffer_library(name = "status")
