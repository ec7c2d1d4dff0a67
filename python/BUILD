load("//tools/bazel:folder.bzl", "folder")

# What goes on PYTHONPATH.
folder(
    name = "site",
    srcs = glob(
        ["parashard/**"],
        exclude = ["**/__pycache__/**"],
    ),
    placed = {
        "//python/binding:_core.so": "parashard/_core.so",
        "//tools/cli:parashard": "parashard/_bin/parashard",
    },
)
