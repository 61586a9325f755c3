"""Neural network primitives on NumPy arrays. `oxidnn.raw` has the whole C API."""

from .extensions import binarize, binary_convolution, deformable_convolution, roi_pool
from .handles import ArgumentError, Error
from .layer import Layer
from .operations import average_pool, convolution, matmul, max_pool, prelu, softmax

__all__ = [
    "ArgumentError",
    "Error",
    "Layer",
    "average_pool",
    "binarize",
    "binary_convolution",
    "convolution",
    "deformable_convolution",
    "matmul",
    "max_pool",
    "prelu",
    "roi_pool",
    "softmax",
]
