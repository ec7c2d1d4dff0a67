load("//tools/bazel:defs.bzl", "library")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

# A test that uses it needs `env_inherit = ["PARASHARD_ETCD"]`.
library(
    name = "etcd",
    features = ["test_code"],
    deps = [
        "//common",
        "//common/os",
        "//communicator/transport",
        "//tests/support:matchers",
        "@env//:httplib",
    ],
)
