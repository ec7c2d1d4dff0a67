"""The check for machines with a GPU, on the host back end."""

import re

from harness import ROOT
from installation import BUILD_PATIENCE, SHARES_WHEEL, call, hiding, provided


@SHARES_WHEEL
def test_the_bundle_is_small_and_passes_with_no_build_at_hand(work, wheel):
    python = provided("PARASHARD_TORCH_PYTHON")
    bundle = work.folder / "a bundle"
    call(ROOT / "dev", "gpu-bundle", bundle, wheel)
    assert sum(path.stat().st_size for path in bundle.iterdir()) < 52 << 20

    del work.environment["PYTHONPATH"]
    run = work.run(*hiding(), python, bundle / "check.py", "--device", "cpu", PATH="/usr/bin:/bin")
    assert run.process.wait(BUILD_PATIENCE) == 0, run.stdout + run.stderr
    outcomes = dict(re.findall(r"^(\w+(?: ranks?)?) +(\w+) +\d+ s", run.stdout, re.MULTILINE))
    assert outcomes.pop("sanitizer") == outcomes.pop("memory") == "skipped"
    assert list(outcomes.values()) == ["passed"] * 8
    assert run.stdout.count("times ours") == 6

    refused = work.run(python, bundle / "check.py", CUDA_VISIBLE_DEVICES="")
    assert "can use no GPU" in refused.fail(2)
