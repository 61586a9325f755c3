"""The Python example's logits match PyTorch's. Run with `scripts/test --pretrained`."""

import numpy as np
import pytest


@pytest.mark.pretrained
def test_resnet18_matches_pytorch(our_prefix, tmp_path):
    import resnet18
    import timm
    import torch
    from PIL import Image

    blotches = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    Image.fromarray(blotches).resize((320, 240)).save(tmp_path / "image.png")
    images = resnet18.prepare(tmp_path / "image.png")
    with torch.no_grad():
        expected = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()(torch.from_numpy(images)).numpy()
    logits = resnet18.resnet18(resnet18.Library(our_prefix / "lib/libdnnl.so"), images)
    error = np.abs(logits - expected).max() / np.abs(expected).max()
    print(f"The largest difference is {error:.1e} of the largest logit")
    assert error <= 1e-4
