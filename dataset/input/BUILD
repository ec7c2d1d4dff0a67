load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "encoding",
    deps = [
        ":source",
        "@env//:flatbuffers",
        "@env//:iconv",
    ],
)

library(
    name = "compression",
    deps = [
        ":source",
        "@env//:zlib",
        "@env//:zstd",
    ],
)

library(
    name = "pipe_command",
    deps = [
        ":source",
        "//common:subprocess",
        "//common:text",
    ],
)

library(
    name = "records",
    deps = [
        ":encoding",
        ":source",
        "//dataset:limits",
    ],
)

library(
    name = "source",
    deps = [
        "//common:cancellation",
        "//common:descriptor",
        "//common:status",
    ],
)
