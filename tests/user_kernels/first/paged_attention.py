"""One decoding step over a cache of [pages, slots, heads, width]."""

import torch
from user_kernels.family import Family
from user_kernels.first import common
from user_kernels.first.common import normal, rounded, row_sum, store, variants


def reference(q, k_cache, v_cache, block_table, lengths, scale):
    out, page = torch.empty_like(q), k_cache.shape[1]
    for i in range(q.shape[0]):
        n = lengths[i].item()
        pages = block_table[i, : (n + page - 1) // page].long()
        k, v = k_cache[pages].flatten(0, 1)[:n].float(), v_cache[pages].flatten(0, 1)[:n].float()
        query = q[i].float().reshape(k.shape[1], -1, q.shape[-1])
        p = torch.softmax(torch.einsum("hgd,nhd->hgn", query, k) * scale, dim=-1)
        out[i] = torch.einsum("hgn,nhd->hgd", p, v).flatten(0, 1).to(q.dtype)
    return out


def decode(q, k_cache, v_cache, block_table, lengths, scale, span=512, wide_p=False, fault=None):
    """Attends to each span of keys alone, and merges the spans by their log-sum-exp."""
    page, rows = k_cache.shape[1], []
    scale *= 1.01 if fault == "scale" else 1
    for query, pages, n in zip(q.float(), block_table.long(), lengths.tolist(), strict=True):
        n = {"key": max(1, n - 1), "tail": -(-n // page) * page}.get(fault, n)
        if fault == "edge":  # Counts n // page + 1 pages, as far as the table goes.
            n = (min(n // page + 1, len(pages)) - 1) * page + (n % page or page) if n else 0
        if n == 0:
            rows.append(torch.zeros_like(query) / (0 if fault == "empty" else 1))
            continue
        if fault == "table":
            pages = (pages[0] + torch.arange(len(pages))) % len(k_cache)
        query, parts, sums = query.unflatten(0, (k_cache.shape[2], -1)), [], []
        for at in torch.arange(n).split(span):
            k, v = (c[pages[at // page], at % page].float() for c in (k_cache, v_cache))
            s = query @ k.permute(1, 2, 0) * scale
            p = torch.exp(s - s.amax(-1, keepdim=True))
            part = (p if wide_p else rounded(p, q.dtype)) @ v.transpose(0, 1)
            parts.append(part / p.sum(-1, keepdim=True))
            sums.append(s.logsumexp(-1, keepdim=True))
        terms = (torch.stack(parts) * torch.stack(sums).softmax(0)).flatten(1, 2).movedim(0, -1)
        rows.append(row_sum(terms, 1, q.dtype if fault == "narrow" else torch.float32)[..., 0])
    return store(torch.stack(rows), q.dtype, fault == "truncate")


def make(dtype, lengths, heads, group, d, page, scale=1.0):
    batch, most = len(lengths), -(-max(lengths) // page)
    shape = (batch * most + 2, page, heads, d)
    table = torch.randperm(shape[0])[: batch * most].view(batch, most).int()
    caches = normal(dtype, *shape), normal(dtype, *shape, scale=scale)
    q = normal(dtype, batch, heads * group, d)
    return q, *caches, table, torch.tensor(lengths, dtype=torch.int32), d**-0.5


def example(dtype):
    return make(dtype, [37, 96, 5, 70, 81, 49], 2, 4, 64, 16)


def sized(dtype, elements, rng):
    d, heads, batch, group = common.split(elements, rng, (24, 128), (1, 3), (1, 12))
    lengths = [common.affordable(rng, 1e6, elements / d, 150) for _ in range(batch)]
    return make(dtype, lengths, heads, group, d, rng.choice([1, 8, 16]), common.any_scale(rng))


CORRECT = variants(decode, one_pass={}, split_keys={"span": 32}, float32_weights={"wide_p": True})
SUBTLE = variants(
    decode,
    softmax_scale_1_percent_off={"fault": "scale"},
    last_key_lost={"fault": "key"},
    truncating_store={"fault": "truncate"},
    narrow_accumulator={"fault": "narrow", "span": 1},
)
GROSS = variants(decode, reads_whole_page={"fault": "tail"}, pages_in_order={"fault": "table"})
HIDDEN = variants(
    decode,
    extra_page_at_page_edge={"fault": "edge"},
    empty_sequence_divides_by_zero={"fault": "empty"},
)
FAMILIES = [Family("paged_attention", reference, example, sized, CORRECT, SUBTLE, GROSS, HIDDEN)]
