"""Tables from Python, against servers in the tests' process."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import parashard as ps
from parashard import distributed as dist
from processes import fails


def sums(client, name="sums", dim=2, **settings):
    """A table to which a push adds minus its gradients."""
    return client.sparse_table(name, dim, ps.optim.SGD(lr=1), ps.init.Zeros(), **settings)


def test_a_pull_creates_nothing_and_a_push_sums_repeats(client):
    table = client.sparse_table("items", dim=3, optimizer=ps.optim.SGD(lr=0.5))
    first = table.pull([[1, 2], [2, 3]])
    assert (first.shape, first.dtype, len(table)) == ((2, 2, 3), np.float32, 0)
    assert 0 < np.abs(first).max() <= 0.01
    assert not table.pull([1, 2], missing="zeros").any()
    table.push([[1, 2], [2, 3]], np.ones((2, 2, 3)))
    assert_allclose(table.pull([[1, 2], [2, 3]]), first - [[[0.5], [1]], [[1], [0.5]]], atol=1e-6)
    assert len(table) == 3


def test_initializers(client):
    keys = np.arange(5000)
    normal = client.sparse_table("normal", 4, initializer=ps.init.Normal(3, 2, seed=1)).pull(keys)
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.05)
    uniform = client.sparse_table("uniform", 4, initializer=ps.init.Uniform(1, 2)).pull(keys)
    assert (uniform.min(), uniform.max()) == pytest.approx((1, 2), abs=0.01)


class OnlyDlpack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def unaligned(array):
    return np.frombuffer(b"x" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "disguise",
    [
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: np.asfortranarray(array),
        lambda array: np.broadcast_to(array, array.shape),
        lambda array: array.astype(array.dtype.newbyteorder()),
        lambda array: array.astype(np.int16 if array.dtype.kind == "i" else np.float64),
        lambda array: array.tolist(),
        unaligned,
        OnlyDlpack,
    ],
    ids=["strided", "fortran", "read-only", "swapped", "other type", "list", "unaligned", "dlpack"],
)
def test_any_array_will_do(client, disguise):
    table = sums(client)
    keys, grads = np.array([[-1, 0], [7, -300]]), np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    table.push(disguise(keys), disguise(grads))
    assert_array_equal(table.pull(disguise(keys)), -grads)
    assert_array_equal(table.pull(keys.view(np.uint64)), -grads)


def test_extreme_keys_single_keys_and_empty_batches(client):
    table = sums(client)
    table.push([0, 2**64 - 1, -(2**63)], [[1, 1], [2, 2], [3, 3]])
    assert_array_equal(table.pull([-1, 2**63]), [[-2, -2], [-3, -3]])
    assert_array_equal(table.pull(0), [-1, -1])
    table.push([], [])
    table.assign(np.empty((0, 5), np.int64), np.empty((0, 5, 2)))
    assert table.pull([]).shape == (0, 2)
    assert table.pull(np.empty((3, 0), np.uint64)).shape == (3, 0, 2)
    assert len(table) == 3


@pytest.mark.parametrize(
    ("kind", "mistake", "words"),
    [
        (
            TypeError,
            lambda c, t: t.pull([1.5]),
            "keys must be integers (int64 or uint64), not float64",
        ),
        (TypeError, lambda c, t: t.pull(["a"]), "parashard.hash"),
        (TypeError, lambda c, t: t.pull([[1], [2, 3]]), "keys must be an array"),
        (TypeError, lambda c, t: t.pull(None), "keys must be integers"),
        (ValueError, lambda c, t: t.pull([2**64]), "fit in 64 bits"),
        (ValueError, lambda c, t: t.pull([1], missing="none"), "one of 'init', 'zeros'"),
        (ValueError, lambda c, t: t.push([1, 2], np.ones(4)), "shape (2, 2), not (4,)"),
        (TypeError, lambda c, t: t.push([1], [["a", "b"]]), "grads must be numbers"),
        (ValueError, lambda c, t: t.push([1, 5], [[1, 1], [1, np.nan]]), "key 5, column 1, is NaN"),
        (ValueError, lambda c, t: t.push([1], [[1, 1e300]]), "is inf"),
        (ValueError, lambda c, t: t.push([1], [[1, 1]], clicks=[2]), "1 shows and 2 clicks"),
        (
            ValueError,
            lambda c, t: t.push([1], [[1, 1]], shows=[1, 2]),
            "shows must have the shape (1,)",
        ),
        (ValueError, lambda c, t: t.assign([1], [[1, 2, 3]]), "'sums' has dim 2"),
        (ValueError, lambda c, t: t.set_lr(-1), "lr must be from 0"),
        (ValueError, lambda c, t: t.shrink(decay=2), "decay must be from 0 to 1"),
        (LookupError, lambda c, t: c.table("sum"), "Did you mean 'sums'?"),
        (TypeError, lambda c, t: c.table(3), "name must be a str"),
        (ValueError, lambda c, t: sums(c, dim=3), "already exists with dim 2, not dim 3"),
        (ValueError, lambda c, t: c.dense_table("sums", [1]), "not dense size 1"),
        (ValueError, lambda c, t: sums(c, "new", dim=0), "dim must be 1 or more"),
        (TypeError, lambda c, t: c.sparse_table("new", 2, "sgd"), "one of parashard.optim"),
        (TypeError, lambda c, t: c.sparse_table("new", 2, ps.optim.Adam), "as in Adam(lr=0.1)"),
        (TypeError, lambda c, t: c.sparse_table("new", 2, initializer=0), "one of parashard.init"),
        (TypeError, lambda c, t: sums(c, "new", admission=3), "CountFilterEntry"),
        (
            ValueError,
            lambda c, t: c.dense_table("new", [1], ps.optim.RowwiseAdagrad()),
            "needs rows",
        ),
        (ValueError, lambda c, t: ps.optim.Adam(betas=(1, 0)), "betas must be"),
        (TypeError, lambda c, t: ps.optim.SGD("fast"), "lr must be a number"),
        (ValueError, lambda c, t: c.set_date("2021-11-11"), "YYYYMMDD"),
        (FileNotFoundError, lambda c, t: c.load("/no/such/folder"), "/no/such/folder"),
        (TypeError, lambda c, t: ps.connect("127.0.0.1:1"), "must be a list"),
        (ValueError, lambda c, t: ps.connect(["127.0.0.1"]), "HOST:PORT"),
        (ValueError, lambda c, t: ps.connect(c.endpoints, np.inf), "finite and above 0"),
        (ValueError, lambda c, t: ps.connect(c.endpoints, 0), "finite and above 0"),
        (ValueError, lambda c, t: ps.connect(c.endpoints, -1), "finite and above 0"),
        (ValueError, lambda c, t: ps.local(memory="lots"), "memory"),
        (ValueError, lambda c, t: ps.local(durability="log"), "needs dir"),
    ],
)
def test_a_mistake_says_what_was_expected_and_changes_nothing(client, kind, mistake, words):
    table = sums(client)
    with fails(kind, words):
        mistake(client, table)
    assert len(table) == 0


def test_attaching_keeps_the_values_and_sets_only_a_rate_that_is_asked_for(client):
    table = sums(client)
    table.set_lr(0.25)
    asking = client.sparse_table("sums", 2, ps.optim.SGD(2))
    assert (table.lr, asking.lr) == (0.25, 2)
    client.sparse_table("sums", 2).push([1], [[4, 8]])
    assert_array_equal(table.pull(1), [-1, -2])
    asking.push([1], [[1, 1]])
    assert_array_equal(table.pull(1), [-3, -4])
    client.dense_table("weights", [1, 2])
    assert_array_equal(client.dense_table("weights", [3, 4]).pull(), [1, 2])


def test_a_table_with_the_defaults_of_an_earlier_release_attaches_with_todays(client, tmp_path):
    old = client.sparse_table("items", 2, ps.optim.RowwiseAdagrad(0.05), ps.init.Uniform())
    client.save(tmp_path / "model")
    with ps.local() as other:
        table = other.sparse_table("items", 2)
        other.load(tmp_path / "model")
        other.sparse_table("items", 2).push([1], [[1e-3, 1e-3]])
        assert table.pull(1) == pytest.approx(old.pull(1) - 0.05)


@pytest.mark.parametrize("shape", [(), (5,), (3, 256), (30, 7, 5)])
def test_dense_tables_keep_their_shape(client, shape):
    value = np.random.default_rng(0).random(shape, np.float32)
    table = client.dense_table("weights", value, ps.optim.SGD(lr=1))
    table.push(np.ones(shape))
    assert_array_equal(table.pull(), value - np.float32(1), strict=True)
    table.assign(value)
    assert_array_equal(client.table("weights").pull(), np.ravel(value), strict=True)
    with fails(ValueError, f"the shape {shape}"):
        table.push(np.ones((*shape, 1)))


@pytest.mark.parametrize("rule", [ps.optim.Adagrad(0.1), ps.optim.Ftrl(0.1, l2=1)])
def test_training_goes_on_from_assigned_rows_with_the_old_state(client, rule):
    table = client.sparse_table("items", 1, rule)
    table.push([1], [[300]])
    table.assign([1, 1], [[9], [5]])
    table.push([1], [[3]])
    assert table.pull(1)[0] == pytest.approx(5 - 0.001, abs=2e-5)


def test_admission_by_count_and_by_chance(client):
    counted = sums(client, admission=dist.CountFilterEntry(3))
    counted.push([1, 1, 2, 3], np.ones((4, 2)), shows=[1, 1, 1, 3])
    counted.push([1, 2], np.ones((2, 2)))
    assert_array_equal(counted.pull([1, 2, 3])[:, 0], [-1, 0, -1])
    lucky = sums(client, "lucky", admission=dist.ProbabilityEntry(0.25))
    lucky.push(np.arange(4000), np.ones((4000, 2)))
    assert len(lucky) == pytest.approx(1000, abs=100)


def test_shrink_drops_rows_that_score_low_or_are_old(client):
    table = sums(client)
    client.set_date("20211101")
    table.push([1, 2, 3], np.ones((3, 2)), shows=[1, 1, 10], clicks=[0, 1, 0])
    assert table.shrink() == 1
    client.set_date("20211215")
    table.push([2], [[1, 1]])
    assert table.shrink(max_unseen_days=50) == 0
    assert table.shrink() == 1
    assert_array_equal(table.pull([1, 2, 3])[:, 0], [0, -2, 0])


def test_a_base_and_a_delta_load_on_other_servers(client, tmp_path):
    table = client.sparse_table("items", 8, ps.optim.Adam())
    dense = client.dense_table("weights", np.ones(3))
    keys, ones = np.arange(2000), np.ones((2000, 8))
    table.push(keys, ones)
    base = client.save(tmp_path / "model")
    before = table.pull(keys)
    table.push_async([1], ones[:1])
    table.assign([2], ones[:1])
    table.set_lr(0.5)
    dense.push(np.ones(3))
    delta = client.save(tmp_path / "model", delta=True)
    sizes = [sum(file.stat().st_size for file in os.scandir(version)) for version in (base, delta)]
    assert sizes[1] < sizes[0] / 2

    with ps.local(servers=3) as other:
        other.load(tmp_path / "model")
        assert_array_equal(other.table("weights").pull(), dense.pull())
        for one in (table, other.table("items")):
            one.push(keys, ones)
        assert_array_equal(other.table("items").pull(keys), table.pull(keys))
    client.load(base)
    assert_array_equal(table.pull(keys), before)
    assert table.lr == 0.001


def test_a_damaged_checkpoint_is_refused_and_the_tables_stay(client, tmp_path):
    table = sums(client)
    table.push(np.arange(100), np.ones((100, 2)))
    client.save(tmp_path / "model")
    table.push([1], [[1, 1]])
    part = next((tmp_path / "model").glob("*/table-*"))
    part.write_bytes(part.read_bytes()[:-9])
    with fails(OSError, part.name):
        client.load(tmp_path / "model")
    assert table.pull(1)[0] == -2


def test_a_checkpoint_of_too_many_tables_for_the_budget_is_no_file_error(client, tmp_path):
    for number in range(30):
        client.sparse_table(f"t{number}", 1)
    client.save(tmp_path / "model")
    with ps.local(memory="16MiB") as small:
        table = sums(small)
        table.push([1], [[-1, -1]])
        with fails(RuntimeError, "memory budget"):
            small.load(tmp_path / "model")
        assert table.pull(1)[0] == 1


def test_a_dense_table_with_a_bad_initial_value_is_not_created(client):
    with fails(ValueError, "element 1"):
        client.dense_table("w", [0, np.nan])
    with fails(LookupError, "no table"):
        client.table("w")


def test_local_servers_with_a_folder_keep_their_rows(client, tmp_path):
    for total in (1, 2):
        with ps.local(2, dir=tmp_path / "state", memory="32MiB") as durable:
            table = sums(durable)
            table.push([5], [[-1, -1]])
            assert table.pull(5)[0] == total
    with fails(RuntimeError, "closed"):
        table.pull(5)


def test_threads_and_async_pushes_lose_nothing(client):
    table = sums(client)

    def push_many(_):
        keys, grads = np.arange(50), np.empty((50, 2), np.float32)
        for _ in range(100):
            grads[:] = -1
            future = table.push_async(keys, grads)
            grads[:] = np.nan
        future.wait()
        assert future.done()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(push_many, range(4)))
    assert len(table) == 50
    assert (table.pull(np.arange(50)) == 400).all()


def test_the_error_of_a_push_that_no_one_waits_for_is_raised_later(client, tmp_path):
    client.save(tmp_path / "empty")
    table = sums(client)
    with ps.connect(client.endpoints) as other:
        other.load(tmp_path / "empty")
    table.push_async([1], [[1, 1]])
    with fails(RuntimeError, "loading a checkpoint"):
        client.close()


def test_a_copied_table_is_the_same_table(client):
    table = sums(client)
    for twin in (copy.deepcopy(table), pickle.loads(pickle.dumps(table))):
        twin.push([1], [[-1, -1]])
    assert table.pull(1)[0] == 2


def test_hash_gives_the_keys_of_the_csv_reader(work, client):
    work.write("train.csv", "click,Site\n1, café \n0,13.0\n1,b\n")
    work.write("job.toml", 'data = {train = "train.csv", label = "click"}')
    work.train(servers=1, trainers=1)
    client.load(work.folder / "model")
    keys = ps.hash([["café", 13], [b"b", "unseen"]], namespace="site")
    assert keys.dtype == np.uint64
    assert client.table("embeddings").pull(keys, "zeros").any(-1).tolist() == [
        [True, True],
        [True, False],
    ]
    assert ps.hash(np.array(["b"]), "SITE") == ps.hash("b", "site") != ps.hash("b")
    with fails(TypeError, "item 1 is None"):
        ps.hash(["a", None])
