"""Without a GPU, Triton runs kernels in its interpreter. It must be told before its import."""

import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def device() -> str:
    torch.manual_seed(0)
    return "cuda" if torch.cuda.is_available() else "cpu"
