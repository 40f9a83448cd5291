"""One decoding step over a paged cache, with ALiBi, against a loop over sequences."""

import torch
from user_kernels.family import Family
from user_kernels.second.common import (
    ceil_div,
    depth,
    dims,
    magnitude,
    randn,
    store,
    through,
    variants,
)


def reference(q, k_cache, v_cache, tables, lengths, slopes):
    out = torch.empty_like(q)
    _, page, kv, d = k_cache.shape
    for i in range(len(q)):
        n = lengths[i].item()
        pages = tables[i, : (n + page - 1) // page].long()
        k, v = k_cache[pages].flatten(0, 1)[:n], v_cache[pages].flatten(0, 1)[:n]
        scores = torch.einsum("hgd,nhd->hgn", q[i].view(kv, -1, d), k).float() * d**-0.5
        scores += slopes.view(kv, -1, 1) * torch.arange(1 - n, 1)
        out[i] = torch.einsum("hgn,nhd->hgd", scores.softmax(-1).to(v.dtype), v).flatten(0, 1)
    return out


def kernel(q, k_cache, v_cache, tables, lengths, slopes, splits=3, narrow_parts=False, bug=None):
    dtype, (_, page, kv, d) = q.dtype, k_cache.shape
    tables = tables.sort().values if bug == "pages_in_address_order" else tables
    k, v = (c[tables.long()].flatten(1, 2).transpose(1, 2).float() for c in (k_cache, v_cache))
    at, n = torch.arange(k.shape[2]), lengths.view(-1, 1, 1, 1)
    if bug == "page_size_hard_coded":
        k, v = (t[:, :, (at // 16 * page + at % 16) % len(at)] for t in (k, v))
    s = q.float().view(len(q), kv, -1, d) @ k.mT * d**-0.5 + slopes.view(kv, -1, 1) * (at + 1 - n)
    end = ceil_div(n, page) * page if bug == "reads_whole_last_page" else n
    hidden = at >= (end - 1 if bug == "newest_key_lost" else end)
    if bug == "shared_page_has_one_owner":  # A map from pages to entries keeps the last.
        entry = torch.arange(tables.numel()).view(tables.shape)
        owner = entry.new_zeros(len(k_cache))
        owner.scatter_reduce_(0, tables.long().flatten(), entry.flatten(), "amax")
        hidden |= (owner[tables.long()] != entry).repeat_interleave(page, 1)[:, None, None]
    size = ceil_div(len(at), splits)
    hidden |= (at == size) & (bug == "key_lost_between_splits")
    v = v.masked_fill((at >= end).mT, 0)
    parts, lses = [], []
    for s_part, v_part in zip(
        s.masked_fill(hidden, -1e30).split(size, -1), v.split(size, 2), strict=True
    ):
        top = s_part.amax(-1, keepdim=True)
        p = (s_part - top).exp()
        total = p.sum(-1, keepdim=True)
        parts.append(through(through(p, dtype) @ v_part / total, dtype, narrow_parts))
        lses.append(top if bug == "merged_by_maxima_alone" else top + total.log())
    out = (torch.stack(lses).softmax(0) * torch.stack(parts)).sum(0)
    return store(out.view(q.shape), dtype, bug)


def make(dtype, b, kv, group, d, page, pages, shortest, scale=1.0):
    k, v = (randn(dtype, b * pages + 1, page, kv, d, scale=s) for s in (1.0, scale))
    tables = torch.randperm(len(k))[1:].view(b, pages).int()
    lengths = torch.randint(shortest, page * pages + 1, (b,), dtype=torch.int32)
    slopes = torch.exp2(-torch.linspace(4, 9, kv * group))
    return randn(dtype, b, kv * group, d), k, v, tables, lengths, slopes


def sized(dtype, elements, rng):
    d, b, kv, group = dims(elements, rng, 128, 37, 2)
    page, pages = rng.choice([4, 8, 16]), depth(elements, rng, 12, 2_000_000)
    return make(dtype, b, kv, group, d, page, pages, 1, magnitude(rng))


FAMILIES = [
    Family(
        "paged_decode",
        reference,
        lambda dtype: make(dtype, 8, 2, 4, 64, 16, 9, 60),
        sized,
        correct=variants(
            kernel,
            one_pass={"splits": 1},
            split_kv={},
            split_kv_16_bit_parts={"splits": 4, "narrow_parts": True},
        ),
        subtle=variants(
            kernel,
            "output_1pct_high",
            "newest_key_lost",
            "key_lost_between_splits",
            "truncating_store",
        ),
        gross=variants(
            kernel, "pages_in_address_order", "reads_whole_last_page", "merged_by_maxima_alone"
        ),
        hidden=variants(kernel, "shared_page_has_one_owner", "page_size_hard_coded"),
    )
]
