"""Stands in for rules_java, which Bazel loads for every workspace."""

def local_java_repository(**_kwargs):
    pass
