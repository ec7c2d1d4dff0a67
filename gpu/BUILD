load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//:from_gpu"])
