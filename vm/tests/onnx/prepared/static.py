"""Image models that ONNX Runtime's quantiser has turned into bytes, with scales that it fixes from sample inputs."""

import logging
from functools import partial

from . import beside, feeds_of, record_quantised

# The quantiser's default is the signed form, but ONNX Runtime runs the unsigned ones fastest on x86. In the operator
# form, it cannot give each of ResNet-50's filters a scale of its own.
FORMS = {"qdq": ("QDQ", "QUInt8"), "qdq_signed": ("QDQ", "QInt8"), "qoperator": ("QOperator", "QUInt8")}


def quantise(name, form, activations, folder):
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    logging.disable(logging.WARNING)
    original = beside(folder, name)
    feeds = iter(feeds_of(original)[:1])
    quantization.quantize_static(
        original / "model.onnx",
        folder / "model.onnx",
        Samples(),
        quant_format=quantization.QuantFormat[form],
        activation_type=quantization.QuantType[activations],
        per_channel=form == "QDQ",
    )
    record_quantised(folder, original)


MODELS = {
    f"{name}_{suffix}": partial(quantise, f"{name}_trained", *form)
    for name in ("resnet50", "mobilenetv2_100")
    for suffix, form in FORMS.items()
}
