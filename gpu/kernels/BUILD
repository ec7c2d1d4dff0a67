load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:from_gpu"])

cc_library(
    name = "all",
    hdrs = glob(["*.h"]),
    deps = [
        "//common:anywhere",
        "//common:hash",
        "//table:admission",
        "//table:counting",
        "//table:rule_constants",
        "//table:whole_row",
    ],
)
