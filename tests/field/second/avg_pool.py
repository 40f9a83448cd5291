"""microsoft/onnxruntime#29629. When told to count the padding, an average pool always divided by
the whole window's area. Rounding the output size up can add a last window that sticks out beyond
the padding, and its average came out too small."""

import torch
from torch.nn import functional


def reference(image, size, stride, padding, ceil_mode, count_include_pad):
    wide = image.to(torch.promote_types(image.dtype, torch.float32))
    pooled = functional.avg_pool2d(wide, size, stride, padding, ceil_mode, count_include_pad)
    return pooled.to(image.dtype)


def _windows(length, size, stride, padding, ceil_mode):
    count = (length + 2 * padding - size + (stride - 1 if ceil_mode else 0)) // stride + 1
    if ceil_mode and (count - 1) * stride >= length + padding:
        count -= 1
    assert count > 0
    starts = torch.arange(count) * stride - padding
    padded = (starts + size).clamp(max=length + padding) - starts
    inside = (starts + size).clamp(max=length) - starts.clamp(min=0)
    return starts, padded, inside


def _pool(image, size, stride, padding, ceil_mode, count_include_pad, *, clip_window):
    assert image.is_floating_point()
    assert stride > 0
    assert 0 <= 2 * padding <= size
    height, width = image.shape[-2:]
    tops, padded_rows, rows = _windows(height, size, stride, padding, ceil_mode)
    lefts, padded_columns, columns = _windows(width, size, stride, padding, ceil_mode)
    wide = torch.promote_types(image.dtype, torch.float32)
    total = torch.zeros(*image.shape[:-2], len(tops), len(lefts), dtype=wide)
    for down in range(size):
        y = tops + down
        lines = image[..., y.clamp(0, height - 1), :]
        for across in range(size):
            x = lefts + across
            valid = ((y >= 0) & (y < height))[:, None] & (x >= 0) & (x < width)
            total += torch.where(valid, lines[..., x.clamp(0, width - 1)], 0.0)
    if not count_include_pad:
        area = rows[:, None] * columns
    elif clip_window:
        area = padded_rows[:, None] * padded_columns
    else:
        area = size * size
    return (total / area).to(image.dtype)


def good(image, size, stride, padding, ceil_mode, count_include_pad):
    return _pool(image, size, stride, padding, ceil_mode, count_include_pad, clip_window=True)


def bad(image, size, stride, padding, ceil_mode, count_include_pad):
    return _pool(image, size, stride, padding, ceil_mode, count_include_pad, clip_window=False)


def example():
    torch.manual_seed(1)
    return torch.randn(2, 3, 16, 16).half(), 3, 2, 1, False, True


def trigger():
    return torch.full((1, 1, 6, 6), 9.0).half(), 3, 2, 1, True, True
