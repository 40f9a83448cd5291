#include "aclnnop/aclnn_scatter_pa_kv_cache.h"
#include "e2e/ops/define.h"

namespace opgate::torch_ops::scatter_pa_kv_cache {
namespace {

void no_output(const Tensor& /*key*/, const Tensor& /*value*/, const Tensor& /*key_cache*/,
               const Tensor& /*value_cache*/, const Tensor& /*slots*/, const Optional& /*lengths*/,
               const Optional& /*offsets*/, const Optional& /*sequence_lengths*/,
               std::optional<std::string_view> /*mode*/) {}

void run(const Tensor& key, const Tensor& value, const Tensor& key_cache, const Tensor& value_cache,
         const Tensor& slots, const Optional& lengths, const Optional& offsets,
         const Optional& sequence_lengths, std::optional<std::string_view> mode) {
  std::string terminated(mode.value_or("Norm"));
  call(aclnnScatterPaKvCacheGetWorkspaceSize, aclnnScatterPaKvCache, Descriptor("key", key),
       Updated("key_cache", key_cache), Descriptor("slot_mapping", slots),
       Descriptor("value", value), Updated("value_cache", value_cache),
       Descriptor("compress_lens", lengths), Descriptor("compress_seq_offsets", offsets),
       Descriptor("seq_lens", sequence_lengths), terminated.data(), nullptr, nullptr, nullptr);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(opgate, library) {
  define<run, no_output>(
      library, "scatter_pa_kv_cache",
      "(Tensor key, Tensor value, Tensor(a!) key_cache, Tensor(b!) value_cache, Tensor "
      "slot_mapping, *, Tensor? compress_lens=None, Tensor? compress_seq_offsets=None, Tensor? "
      "seq_lens=None, str? cache_mode='PA_NZ') -> ()");
}

}  // namespace opgate::torch_ops::scatter_pa_kv_cache
