"""Stands in for rules_java, which Bazel loads for every workspace."""

def rules_java_dependencies():
    pass

def rules_java_toolchains():
    pass
