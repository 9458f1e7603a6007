"""XNNPACK's hand-written kernels, as LiteRT ships them: a model of one operator, forward and in float32.

The operand and the result stay in LiteRT's own buffers, so this peer neither copies nor allocates.
"""

import flatbuffers
from ai_edge_litert import schema_py_generated as tflite
from ai_edge_litert.interpreter import Interpreter

_OPERATORS = {name: name.upper() for name in ("tanh", "gelu", "elu", "relu", "relu6")}
_OPERATORS |= {
    "gelu_tanh": "GELU",
    "sigmoid": "LOGISTIC",
    "hardswish": "HARD_SWISH",
    "hardtanh": "RELU_N1_TO_1",
}


def on_xnnpack(name, is_backward, dtype):
    if name not in _OPERATORS or is_backward or dtype != "float32":
        return None

    def prepared(array):
        interpreter = Interpreter(model_content=_model(name, array.size), num_threads=1)
        interpreter.allocate_tensors()
        if "DELEGATE" not in [operator["op_name"] for operator in interpreter._get_ops_details()]:
            raise RuntimeError(f"LiteRT has kept {name} from XNNPACK.")
        interpreter.set_tensor(0, array)
        result = interpreter.tensor(1)()

        def call():
            interpreter._interpreter.Invoke()  # the public method refuses to run while `result` exists
            return result

        return call

    return prepared


def _model(name, size):
    code, operator = tflite.OperatorCodeT(), tflite.OperatorT(inputs=[0], outputs=[1])
    code.builtinCode = getattr(tflite.BuiltinOperator, _OPERATORS[name])
    code.deprecatedBuiltinCode = min(
        code.builtinCode, tflite.BuiltinOperator.PLACEHOLDER_FOR_GREATER_OP_CODES
    )
    if name == "gelu_tanh":
        operator.builtinOptionsType = tflite.BuiltinOptions.GeluOptions
        operator.builtinOptions = tflite.GeluOptionsT(approximate=True)
    tensors = [tflite.TensorT(shape=[size], name=port) for port in ("operand", "result")]
    graph = tflite.SubGraphT(tensors=tensors, inputs=[0], outputs=[1], operators=[operator])
    model = tflite.ModelT(version=3, operatorCodes=[code], subgraphs=[graph], buffers=[tflite.BufferT()])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
