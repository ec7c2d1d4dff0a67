load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "encoding",
    deps = [
        ":source",
        "//common:descriptor",
        "@env//:iconv",
    ],
)

library(
    name = "gzip",
    deps = [
        ":source",
        "@env//:zlib",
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
    deps = [":source"],
)

library(
    name = "source",
    deps = [
        "//common:cancellation",
        "//common:descriptor",
        "//common:status",
    ],
)
