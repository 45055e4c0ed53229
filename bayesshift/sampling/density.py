"""A PyMC model's own log density, for thousands of points at once, with nothing compiled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from bayesshift.sampling.backend import pm, pt
from bayesshift.sampling.diagnostics import LOG_LIKELIHOOD, LOG_PRIOR

import pytensor  # isort: skip  (the backend must be imported first)
from pymc.distributions.shape_utils import change_dist_size
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.utils import local_check_parameter_to_ninf_switch
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import ViewOp
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.graph import FunctionGraph, clone_replace, node_rewriter, vectorize_graph
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter, MergeOptimizer, in2out
from pytensor.scalar import Clip, Identity, Log1mexp, Second, Softplus
from pytensor.tensor.basic import Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.rewriting.basic import constant_folding
from pytensor.tensor.rewriting.shape import ShapeFeature, local_shape_to_shape_i, local_track_shape_i

PYTHON = pytensor.compile.Mode(linker="py", optimizer=None)
SHORT = 12  # the length of an axis up to which it should not be the innermost
_NAMES = "add subtract multiply true_divide power maximum minimum negative exp log log1p sqrt tanh"
UFUNCS = {name: getattr(np, name) for name in _NAMES.split()}
BLOCK_CELLS = 1_000_000  # points times the largest array, evaluated at a time


type Data = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Density:
    """Points are rows of the model's unconstrained values, side by side. `data` are its `pm.Data`."""

    columns: dict[str, slice]  # of each unconstrained variable
    names: list[str]  # of the free and deterministic variables, and of the terms of the density
    inputs: list[str]
    initial: Callable
    function: Callable  # gives the log density, then the variables
    lock: Lock  # a PyTensor function holds its own working memory

    @classmethod
    def of(cls, model: Any) -> "Density":
        data = {shared: shared.type(shared.name) for shared in model.data_vars}
        initial = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies=model.rvs_to_initial_values,
            return_transformed=True,
        )
        start = _function([*data.values()], clone_replace(initial, data))
        values = start(*(shared.get_value() for shared in data))
        points, ends = pt.matrix("points"), np.cumsum([value.size for value in values]).tolist()
        columns = {
            v.name: slice(end - x.size, end) for v, x, end in zip(model.value_vars, values, ends, strict=True)
        }
        batched = {
            v: pt.specify_shape(points[:, columns[v.name]].reshape((-1, *x.shape)), (None, *x.shape))
            for v, x in zip(model.value_vars, values, strict=True)
        }
        named = model.free_RVs + model.deterministics
        factors = model.free_RVs + model.observed_RVs + model.potentials
        terms = model.logp(factors, jacobian=False, sum=False)
        jacobians = [
            transform.log_jac_det(model.rvs_to_values[rv], *rv.owner.inputs)
            for rv in model.free_RVs
            if (transform := model.rvs_to_transforms[rv]) is not None
        ]
        valued = model.replace_rvs_by_values(named + jacobians)
        logp = pt.add(0, *(term.sum() for term in terms + valued[len(named) :]))
        # A variable that is the same in every draw would otherwise come back once, and not for each point.
        nothing = 0 * model.value_vars[0].sum()
        each = [v + nothing.astype(v.dtype) for v in valued[: len(named)] + terms]
        outputs = vectorize_graph(_plain([logp, *each], data), batched)
        function = _function([points, *data.values()], outputs, _all_points_at_once, _plainly)
        names = [variable.name for variable in named]
        names += [f"{LOG_PRIOR if v in model.free_RVs else LOG_LIKELIHOOD}{v.name}" for v in factors]
        return cls(columns, names, [shared.name for shared in data], start, function, Lock())

    def start(self, data: Data) -> np.ndarray:
        """The model's initial point."""
        with self.lock:
            return np.hstack([np.ravel(x) for x in self.initial(*(data[name] for name in self.inputs))])

    def logp(self, points: np.ndarray, data: Data) -> np.ndarray:
        values = self._evaluate(points, data, slice(1))[0]
        return np.where(np.isfinite(values), values, -np.inf)

    def variables(self, points: np.ndarray, data: Data) -> dict[str, np.ndarray]:
        found = map(np.ascontiguousarray, self._evaluate(points, data, slice(1, None)))
        return dict(zip(self.names, found, strict=True))

    def _evaluate(self, points: np.ndarray, data: Data, wanted: slice) -> list[np.ndarray]:
        largest = max(
            [points.shape[1] ** 2, *(4 * np.size(data[n]) for n in self.inputs if np.ndim(data[n]) > 2)]
        )
        step = max(BLOCK_CELLS // largest, 50)
        with self.lock, np.errstate(all="ignore"):
            blocks = [
                self.function(points[first : first + step], *(data[name] for name in self.inputs))[wanted]
                for first in range(0, len(points), step)
            ]
        return [np.concatenate(parts) for parts in zip(*blocks, strict=True)]


def evaluate(variable: Any, at: np.ndarray | None = None) -> np.ndarray:
    """A graph's value, or a distribution's log density `at` some values, with nothing compiled."""
    variable = variable if at is None else pm.logp(variable, at)
    with np.errstate(all="ignore"):
        return _function([], _plain([variable], {}))()[0]


def prior_draws(rv: Any, n: int, seed: Any) -> np.ndarray:
    """Draws (n, ...) of a distribution whose parameters are fixed."""
    return pm.draw(change_dist_size(rv, n, expand=True), random_seed=np.random.default_rng(seed), mode=PYTHON)


def _plain(outputs: list, data: dict) -> list:
    """The graph with its data as inputs, bounds as -inf, and no shape that is worked out by computing."""
    graph = FunctionGraph(
        outputs=clone_replace(outputs, data), clone=True, copy_inputs=False, features=[ShapeFeature()]
    )
    rewrites = (
        _inline,
        _plainly,
        local_check_parameter_to_ninf_switch,
        local_shape_to_shape_i,
        local_track_shape_i,
        constant_folding,
    )
    EquilibriumGraphRewriter(rewrites, max_use_ratio=10).rewrite(graph)
    return graph.outputs


def _function(inputs: list, outputs: list, *rewrites: Any) -> Callable:
    graph = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False)
    in2out(constant_folding, *rewrites).rewrite(graph)
    MergeOptimizer().rewrite(graph)
    in2out(_points_fastest).rewrite(graph)
    return pytensor.function(inputs, graph.outputs, mode=PYTHON, on_unused_input="ignore")


@node_rewriter([OpFromGraph])
def _inline(graph: Any, node: Any) -> list:
    """An operation with a graph inside would be compiled, and run one point at a time."""
    return inline_ofg_node(node)


@node_rewriter([Elemwise, ViewOp])
def _plainly(graph: Any, node: Any) -> list | None:
    """Operations that NumPy lacks, and that would be run one number at a time."""
    scalar, x = getattr(node.op, "scalar_op", None), node.inputs[0]
    if scalar is None or isinstance(scalar, Identity):
        return [x]
    if isinstance(scalar, Second):
        fill = node.inputs[1]
        same = None not in x.type.shape and x.type.shape == fill.type.shape
        return [fill if same else pt.switch(pt.eq(x, 0), fill, fill)]
    if isinstance(scalar, Clip):
        return [pt.minimum(pt.maximum(x, node.inputs[1]), node.inputs[2]).astype(node.outputs[0].dtype)]
    if isinstance(scalar, Log1mexp):
        return [pt.log(-pt.expm1(x))]
    if isinstance(scalar, Softplus):
        return [(pt.maximum(x, 0) + pt.log1p(pt.exp(-abs(x)))).astype(node.outputs[0].dtype)]
    return None


@node_rewriter([Blockwise])
def _all_points_at_once(graph: Any, node: Any) -> list | None:
    """PyTensor would join, multiply, factorise and solve one point at a time."""
    core, first, last = node.op.core_op, node.inputs[0], node.inputs[-1]
    if isinstance(core, Join) and node.op.batch_ndim(node) == 1:
        points = min(node.inputs, key=lambda x: x.type.broadcastable[0]).shape[0]
        parts = [pt.broadcast_to(x, (points, *tuple(x.shape)[1:])) for x in node.inputs]
        return [pt.concatenate(parts, core.axis + 1)]
    if isinstance(core, Dot) and first.ndim == 3 and first.type.shape[1] == last.type.shape[0] == 1:
        return [(first[:, 0] @ last[0])[:, None]]
    name = {"Cholesky": "cholesky", "SolveTriangular": "substitute"}.get(type(core).__name__)
    if name is None or node.op.gufunc_spec or not core.lower or getattr(core, "b_ndim", 1) != 1:
        return None
    return [
        Blockwise(core, node.op.signature, gufunc_spec=(f"{__name__}.{name}", len(node.inputs), 1))(
            *node.inputs
        )
    ]


class PointsFastest(Elemwise):
    """NumPy is slow along a short axis, such as two classes, so in memory these run along the points."""

    def perform(self, node: Any, inputs: list, outputs: list) -> None:
        ufunc = UFUNCS[self.scalar_op.nfunc_spec[0]]
        result = ufunc(*inputs[:2], order="F", dtype=float)
        for more in inputs[2:]:
            result = ufunc(result, more, order="F")
        outputs[0][0] = np.asarray(result)


@node_rewriter([Elemwise])
def _points_fastest(graph: Any, node: Any) -> list | None:
    out, name = node.outputs[0], (getattr(node.op.scalar_op, "nfunc_spec", None) or ("",))[0]
    if type(node.op) is not Elemwise or name not in UFUNCS or out.dtype != "float64":
        return None
    if out.ndim > 1 and (out.type.shape[-1] or 0) > SHORT:
        return None
    return [PointsFastest(node.op.scalar_op)(*node.inputs)]


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """Lower factors (..., D, D); NaN for a matrix that has none."""
    if matrices.shape[-1] == 1:
        return np.sqrt(matrices)
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return matrices * np.nan
        return np.concatenate([cholesky(half) for half in np.array_split(matrices, 2)])


def substitute(lower: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Solve lower triangular systems (..., D, D) for vectors (..., D)."""
    solved = np.empty(np.broadcast_shapes(lower.shape[:-1], vectors.shape))
    for i in range(solved.shape[-1]):
        solved[..., i] = (vectors[..., i] - np.vecdot(lower[..., i, :i], solved[..., :i])) / lower[..., i, i]
    return solved
