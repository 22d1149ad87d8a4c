"""Writing down an ONNX graph, and opening it in ONNX Runtime."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession, OrtValue, SessionOptions

Value = str | Sequence[int] | NDArray[Any] | np.generic
"""The name of an input or a result, or else a constant."""

_OWN = "com.microsoft"
_RUNTIMES_OWN = {
    "DynamicQuantizeMatMul",
    "FusedMatMul",
    "Gelu",
    "MatMulIntegerToFloat",
    "MultiHeadAttention",
    "QuickGelu",
    "RotaryEmbedding",
}
_LARGE = 10_000  # such constants stay out of the graph's own message, which cannot pass 2 GB


class Blueprint:
    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._large: dict[str, NDArray[Any]] = {}
        self._names = map("v{}".format, count())

    @staticmethod
    def kind(dtype: DTypeLike) -> int:
        return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, results: int, operator: str, *inputs: Value, **attributes: Any) -> list[str]:
        names, outputs = list(map(self.name, inputs)), [next(self._names) for _ in range(results)]
        domain = _OWN if operator in _RUNTIMES_OWN else None
        self._nodes.append(helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def name(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        name, array = next(self._names), np.asarray(value, order="C")
        if array.size < _LARGE:
            self._constants.append(numpy_helper.from_array(array, name))
        else:
            kind, self._large[name] = self.kind(array.dtype), array
            stub = TensorProto(name=name, data_type=kind, dims=array.shape, data_location=TensorProto.EXTERNAL)
            stub.external_data.add(key="location", value=name)
            self._constants.append(stub)
        return name

    def either(self, condition: str, then: Callable[[], str], otherwise: Callable[[], str]) -> str:
        """Each writes its branch, of which only one will run."""
        outer, branches = self._nodes, {}
        for branch, write in (("then_branch", then), ("else_branch", otherwise)):
            self._nodes = []
            result = helper.make_empty_tensor_value_info(write())
            branches[branch] = helper.make_graph(self._nodes, branch, [], [result])
        self._nodes = outer
        return self("If", condition, **branches)

    def open(self, inputs: Mapping[str, DTypeLike], outputs: Sequence[str], threads: int) -> InferenceSession:
        declared = [helper.make_tensor_value_info(name, self.kind(dtype), None) for name, dtype in inputs.items()]
        results = list(map(helper.make_empty_tensor_value_info, outputs))
        graph = helper.make_graph(self._nodes, "oncue", declared, results, self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_OWN, 1)]
        options, large = SessionOptions(), list(map(OrtValue.ortvalue_from_numpy, self._large.values()))
        options.add_external_initializers(list(self._large), large)
        options.intra_op_num_threads, options.enable_mem_pattern = threads, False  # shapes seldom repeat
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or an idle engine would hold the cores
        model = helper.make_model(graph, opset_imports=versions, ir_version=9).SerializeToString()
        return InferenceSession(model, options, ["CPUExecutionProvider"])
