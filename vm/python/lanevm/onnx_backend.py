"""LaneVM behind the interface of `onnx.backend`, on the CPU. It needs the package onnx.

`prepare` and the `run_` functions take `threads=`, `engine=` and `timeout=`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from . import _errors, _kernel, _settings

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

# ONNX's integers of under 8 bits. A model takes and gives a byte for each, and this interface the types of `ml_dtypes`.
NARROW_TYPES = {21: np.uint8, 22: np.int8, 25: np.uint8, 26: np.int8}


def narrow_ports(ports: Iterable[onnx.ValueInfoProto]) -> dict[str, int]:
    """The element type of each input or output that has a narrow one."""
    elements = {port.name: port.type.tensor_type.elem_type for port in ports}
    return {name: element for name, element in elements.items() if element in NARROW_TYPES}


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: _kernel.Kernel, graph: onnx.GraphProto) -> None:
        self._model = model
        self._inputs = list(dict.fromkeys(declared.name for declared in graph.input))
        self._narrow_inputs, self._narrow_outputs = narrow_ports(graph.input), narrow_ports(graph.output)
        required = {row[0] for row in model._declared()[0]}
        self._required_first = sorted(self._inputs, key=lambda name: name not in required)

    def run(self, inputs: object, **_: object) -> tuple[Any, ...]:
        """Takes one array, a list of them, or a dict by name. The outputs can be indexed by position or by name.

        A list of all the graph's inputs is in the graph's order. A shorter one starts with those that have no default.
        """
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(arrays) > len(self._inputs):
                raise _errors.ArgumentError(f"the model has {len(self._inputs)} inputs, but {len(arrays)} are given")
            order = self._inputs if len(arrays) == len(self._inputs) else self._required_first
            inputs = dict(zip(order, arrays, strict=False))
        if unknown := inputs.keys() - self._inputs:
            raise _errors.ArgumentError(f"the model has no input named `{unknown.pop()}`")
        widened = {
            name: np.asarray(inputs[name]).astype(NARROW_TYPES[element])
            for name, element in self._narrow_inputs.items()
            if name in inputs
        }
        outputs = self._model(**{**inputs, **widened})
        for name, element in self._narrow_outputs.items():
            outputs[name] = outputs[name].astype(onnx.helper.tensor_dtype_to_np_dtype(element))
        names = self._model._declared()[1]
        return base.namedtupledict("Outputs", names)(*(outputs[name] for name in names))


class Backend(base.Backend):
    """The module's functions, as a class."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether `device` is the CPU."""
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: object) -> bool:
        """Whether all of the model's operators and types are supported."""
        try:
            cls.prepare(model, device, **options)
        except _errors.UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:  # noqa: ANN401
        """Reads a model, which is compiled when it first runs."""
        if not cls.supports_device(device):
            raise _errors.UnsupportedError(f"LaneVM runs on the CPU, not on {device}")
        settings = _settings.Settings(options.get("threads"), options.get("engine", "auto"), options.get("timeout"))
        kernel = _kernel.make("onnx", model.SerializeToString(), settings)
        return BackendRep(kernel, model.graph)

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: object, device: str = "CPU", **options: object
    ) -> tuple[Any, ...]:
        """Prepares a model and runs it once."""
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[object] | Mapping[str, object],
        device: str = "CPU",
        outputs_info: object = None,
        **options: Any,  # noqa: ANN401
    ) -> tuple[Any, ...]:
        """Runs one node, in the opset `opset_version` or else the newest."""
        named = inputs if isinstance(inputs, Mapping) else dict(zip(filter(None, node.input), inputs, strict=False))
        arrays = {name: np.asarray(value) for name, value in named.items()}
        make = onnx.helper
        taken = [
            make.make_tensor_value_info(name, make.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        given = [make.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = make.make_opsetid("", options.get("opset_version", onnx.defs.onnx_opset_version()))
        model = make.make_model(make.make_graph([node], "node", taken, given), opset_imports=[opset])
        return cls.run_model(model, arrays, device, **options)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
