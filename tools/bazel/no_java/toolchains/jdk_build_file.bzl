"""Stands in for rules_java, which Bazel loads for every workspace."""

JDK_BUILD_TEMPLATE = ""
