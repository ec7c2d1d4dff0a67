"""Triton's own client against `serve --http`."""

import contextlib

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from served_models import DENSE, MODELS, SPARSE, Server, train


def inputs_of(rows, is_binary):
    arrays = {name: np.array([row[name] for row in rows], object) for name in SPARSE}
    arrays |= {name: np.array([row[name] or "nan" for row in rows], np.float32) for name in DENSE}
    return [
        triton.InferInput(name, [len(rows)], np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array, is_binary
        )
        for name, array in arrays.items()
    ]


def check_scores(server, rows, expected):
    with contextlib.closing(triton.InferenceServerClient(server.address)) as client:
        assert client.is_server_live()
        assert client.is_server_ready()
        assert client.is_model_ready("model")
        assert client.get_model_metadata("model")["versions"] == ["1"]
        as_json = [triton.InferRequestedOutput("score", binary_data=False)]
        for is_binary, outputs in (True, None), (False, None), (True, as_json), (False, as_json):
            result = client.infer("model", inputs_of(rows, is_binary), outputs=outputs)
            assert result.as_numpy("score") == pytest.approx(expected[0], abs=1e-6)
        with pytest.raises(InferenceServerException, match='input "user": the model reads it'):
            client.infer("model", inputs_of(rows, True)[1:])


@pytest.mark.parametrize("model", MODELS)
def test_it_gets_the_scores_of_predict(work, model):
    rows, expected = train(work, f"model.type={model}")
    check_scores(Server(work, "--follow", "model"), rows, expected)


def test_a_jobs_pytorch_model_is_served_once_its_class_is_named(work):
    module = "parashard.torch.models:DCNv2"
    rows, expected = train(work, "model.type=torch", f"model.module={module}")
    refusal = work.start("serve", "--follow", "model", "--http", "127.0.0.1:0").fail()
    assert "--module" in refusal
    server = Server(work, "--follow", "model", "--module", module)
    check_scores(server, rows, expected)
    server.run.process.terminate()
    server.run.succeed()
    assert "PyTorch module" in work.checkpoint("export", "model", "model.onnx").fail()
