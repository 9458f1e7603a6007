"""pandas, xarray, Dask and masked arrays keep their type."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kgen

# pandas gives ufuncs of this name a meaning of its own.
add = kgen.activation(lambda x, y=2.0: x * y, name="add")
pair = kgen.activation(lambda x, y: (x + y, x - y), name="pair")
X = np.arange(12.0).reshape(3, 4)


def test_masked_arrays():
    x = np.ma.masked_greater(X, 8)
    for result in (add(x, X[0]), add.ufunc(x), *pair(x, X[0])):
        assert_array_equal(result.mask, x.mask)
    assert_array_equal(add(x, X[0]).compressed(), (x * X[0]).compressed())
    assert_array_equal(add.vjp(X, x, X[0])[1], (X * x).sum(0))
    assert_array_equal(add(x, out=np.ma.zeros(X.shape)).mask, x.mask)


def test_other_subclasses():
    class Tagged(np.ndarray):
        pass

    assert type(add(X.view(Tagged))) is Tagged


def test_pandas():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(X, index=list("abc"))
    column = frame[1]
    pd.testing.assert_frame_equal(add(frame), frame * 2)
    pd.testing.assert_series_equal(add(column, column[::-1]), column * column)  # aligned by label
    pd.testing.assert_series_equal(add.ufunc(column), column * 2)
    pd.testing.assert_series_equal(add.value_and_grad(column, 3.0)[1], column * 0 + 3)
    pd.testing.assert_series_equal(pair(column, 1.0)[1], column - 1)
    nullable = pd.Series([1.0, None], dtype="Float64")
    pd.testing.assert_series_equal(add(nullable), nullable * 2)
    assert np.isnan(add.vjp(1.0, pd.Series([1.0, np.nan]), 3.0)[1])


def test_xarray():
    xr = pytest.importorskip("xarray")
    x, y = xr.DataArray(X, dims=["row", "column"]), xr.DataArray(X[:, 0], dims="row")
    xr.testing.assert_identical(add(x, y), x * y)
    xr.testing.assert_identical(pair(x, y)[1], x - y)
    xr.testing.assert_identical(add.vjp(x, x, y)[1], (x * x).sum("column"))


def test_dask_stays_lazy():
    da = pytest.importorskip("dask.array")
    import dask

    x = da.from_array(X, chunks=2)
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("it computed")):
        results = add(x, 3.0), *pair(x, X[0]), *add.vjp(x, x, 3.0)
        assert pair(x.astype(np.float32), 1.0)[0].dtype == add(x.astype(np.float32), 3.0).dtype == np.float32
    assert all(isinstance(result, da.Array) for result in results)
    for result, expected in zip(results, (3 * X, X + X[0], X - X[0], 3 * X, (X * X).sum()), strict=True):
        assert_array_equal(result.compute(), expected)


def test_a_cluster_of_processes_runs_what_a_notebook_defined():
    distributed = pytest.importorskip("distributed")
    import dask.array as da

    notebook = {"kgen": kgen, "__name__": "__main__"}
    exec("@kgen.activation\ndef f(x):\n    return 3 * x if x > 4 else -x", notebook)
    x = da.from_array(X, chunks=2)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster):
        value, (_, difference) = da.compute(notebook["f"](x), pair(x, 1.0))
    assert_array_equal(value, np.where(X > 4, 3 * X, -X))
    assert_array_equal(difference, X - 1)


@pytest.mark.parametrize(
    "library", ["numpy.ma.array", "pandas.DataFrame", "xarray.DataArray", "dask.array.array"]
)
def test_gradients_are_summed_in_doubles(library):
    module, _, name = library.rpartition(".")
    x = np.repeat(np.float32([[1, 1], [0.1, 0.1]]), 2**18, axis=0)
    wrap = getattr(pytest.importorskip(module), name)
    wrapped = wrap(x)
    gain = wrapped[0] if module == "xarray" else np.ones(2, np.float32)
    total = np.asarray(add.vjp(wrap(np.ones_like(x)), wrapped, gain)[1])
    assert_array_equal(total, np.float32([288358.4] * 2), strict=True)


def test_a_python_number_does_not_widen_a_data_frame():
    frame = pytest.importorskip("pandas").DataFrame(X.astype(np.float32))
    for result in (add(frame, 3.0), add(3, frame), pair(frame, 3.0)[0]):
        assert set(result.dtypes) == {np.dtype(np.float32)}


def test_dask_tells_numbers_apart():
    da = pytest.importorskip("dask.array")
    x = da.from_array(X, chunks=2)
    assert_array_equal(add(x, 3.0) - add(x, 2.0), X)
    assert_array_equal(pair(x, 3.0)[0] - pair(x, 2.0)[0], np.ones_like(X))


def test_the_variables_of_a_dataset_share_an_operand():
    xr = pytest.importorskip("xarray")
    data = xr.Dataset({"u": (("i", "j"), np.ones((2, 3))), "v": ("j", [2.0, 2.0, 2.0])})
    ones, row = xr.ones_like(data), xr.DataArray([1.0, 2.0, 3.0], dims="j")
    assert add.vjp(ones, data, 2.0)[1] == 12
    xr.testing.assert_equal(add.vjp(ones, data, row)[1], 0 * row + 4)
    each = add.vjp(ones, data, xr.Dataset({"u": row, "v": 2.0}))[1]
    xr.testing.assert_equal(each, xr.Dataset({"u": 0 * row + 2, "v": 6.0}))


def test_an_xarray_gradient_has_the_dimensions_of_its_operand():
    xr = pytest.importorskip("xarray")
    x = xr.DataArray(X, dims=["row", "column"])
    assert [gradient.dims for gradient in add.vjp(x, x, x.T)] == [x.dims, x.T.dims]
