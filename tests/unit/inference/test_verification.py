import torch
from inference_support import FORMAT_1, RELEASED_CHECKPOINT
from support import read_image

from mmseg_ext import load_model
from mmseg_ext.inference.forward_spec import ForwardSpec, run_eager_forward
from mmseg_ext.inference.model import InferenceModel
from mmseg_ext.inference.verification import is_output_within_tolerance


def test_verification_rejects_output_of_perturbed_network():
    network = InferenceModel(load_model(RELEASED_CHECKPOINT))
    images = torch.from_numpy(read_image(FORMAT_1 / 'images/00.png'))[None]
    spec = ForwardSpec(*[tuple(images.shape[1:3])] * 3)
    perturbed = network.copy_with_dtype(torch.float32)
    perturbed.model.backbone.upsample.conv.conv.weight.mul_(0.5)
    correct, incorrect = (
        run_eager_forward(candidate, spec, images) for candidate in (network, perturbed)
    )
    assert is_output_within_tolerance(network, network, spec, images, correct)
    assert not is_output_within_tolerance(network, network, spec, images, incorrect)
