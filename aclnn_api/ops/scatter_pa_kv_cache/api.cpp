#include "aclnn_api/ops/scatter_pa_kv_cache/arguments.h"
#include "aclnn_api/runtime/executor.h"
#include "aclnn_api/runtime/kernels.h"
#include "aclnnop/aclnn_scatter_pa_kv_cache.h"

namespace opgate::acl {
namespace {

// In the mode PA_NZ, channels lie in groups of this size.
constexpr int64_t kGroupBytes = 32;

class Scatter final : public Executor {
 public:
  Scatter(const aclTensor* key, const aclTensor* key_cache, const aclTensor* slots,
          const aclTensor* value, const aclTensor* value_cache,
          const std::array<const aclTensor*, 3>& unused, const char* cache_mode,
          const char* scatter_mode)
      : key_("key", key, Access::input),
        key_cache_("keyCacheRef", key_cache, Access::in_place),
        slots_("slotMapping", slots, Access::input),
        value_("value", value, Access::input),
        value_cache_("valueCacheRef", value_cache, Access::in_place),
        unused_{{{"compressLensOptional", unused[0], Access::optional_input},
                 {"compressSeqOffsetOptional", unused[1], Access::optional_input},
                 {"seqLensOptional", unused[2], Access::optional_input}}} {
    read_modes(cache_mode != nullptr ? cache_mode : "Norm",
               scatter_mode != nullptr ? scatter_mode : "None");
    key_.expect_dtype({ACL_FLOAT16, ACL_BF16, ACL_FLOAT, ACL_INT8, ACL_UINT8, ACL_INT16, ACL_UINT16,
                       ACL_INT32, ACL_UINT32, ACL_FLOAT8_E4M3FN, ACL_FLOAT8_E5M2});
    slots_.expect_dtype({ACL_INT32, ACL_INT64});
    for (const Operand* source : {&key_, &value_}) source->expect_rank(3, "(T, H, D)");
    key_cache_.expect_rank(4, cache_axes());
    ScatterArguments& a = arguments_;
    a.has_wide_slots = slots_.dtype() == ACL_INT64;
    a.element_bytes = static_cast<int>(aclDataTypeSize(key_.dtype()));
    a.tokens = key_.dim(0);
    a.block_size = key_cache_.dim(is_grouped_ ? 2 : 1);
    slots_.expect_shape({a.tokens}, "(T)");
    a.sides = {side_of(key_, key_cache_), side_of(value_, value_cache_)};
    a.slot_count = key_cache_.dim(0) * a.block_size;
  }

  std::vector<Operand*> operands() override {
    return {&key_,         &key_cache_,    &slots_,        &value_,
            &value_cache_, &unused_.at(0), &unused_.at(1), &unused_.at(2)};
  }

 private:
  const char* cache_axes() const {
    return is_grouped_ ? "(NB, H * D / c, BS, c)" : "(NB, BS, H, D)";
  }

  void read_modes(std::string_view cache_mode, std::string_view scatter_mode) {
    is_grouped_ = cache_mode == "PA_NZ";
    if (!is_grouped_ && cache_mode != "Norm")
      refuse(ACLNN_ERR_PARAM_INVALID, "cacheMode is '", cache_mode.substr(0, 40),
             "'; it must be Norm or PA_NZ");
    if (scatter_mode != "None")
      refuse(ACLNN_ERR_PARAM_INVALID, "scatterMode is '", scatter_mode.substr(0, 40),
             "'; it must be None");
    for (const Operand& operand : unused_) {
      if (operand.present())
        refuse(ACLNN_ERR_PARAM_INVALID, operand.name(),
               " is given; in these modes it must be null");
    }
  }

  ScatterArguments::Side side_of(Operand& source, const Operand& cache) {
    for (const Operand* operand : {&std::as_const(source), &cache}) {
      operand->expect_dtype({key_.dtype()});
      if (operand->elements() == 0)
        refuse(ACLNN_ERR_PARAM_INVALID, operand->name(), " has shape ", dims_text(operand->shape()),
               "; it must not be empty");
    }
    source.expect_shape({key_.dim(0), key_.dim(1), source.dim(2)}, "(T, H, D)");
    const int64_t channels = source.elements(1);
    const int64_t group = is_grouped_ ? kGroupBytes / arguments_.element_bytes : source.dim(2);
    if (channels % group != 0)
      refuse(ACLNN_ERR_PARAM_INVALID, source.name(), " has shape ", dims_text(source.shape()),
             "; in the mode PA_NZ, H * D must be a multiple of ", group);
    const std::size_t position_axis = is_grouped_ ? 2 : 1;
    std::array shape{key_cache_.dim(0), channels / group, channels / group, group};
    shape.at(position_axis) = arguments_.block_size;
    cache.expect_dims(shape, cache_axes());

    stage_unless_dense(1, {&source});
    ScatterArguments::Side side{.channels = channels,
                                .group = group,
                                .token_stride = source.stride(0),
                                .block_stride = cache.stride(0),
                                .position_stride = cache.stride(position_axis),
                                .group_stride = cache.stride(3 - position_axis),
                                .channel_stride = cache.stride(3)};
    if (side.group_stride == group * side.channel_stride) side.group = channels;
    return side;
  }

  void launch(Stream& stream) override {
    auto& [keys, values] = arguments_.sides;
    keys.source = key_.address();
    keys.cache = key_cache_.address();
    values.source = value_.address();
    values.cache = value_cache_.address();
    arguments_.slots = slots_.strided<1>();
    queue_kernel<&scatter_pa_kv_cache_cpu>(stream, arguments_, scatter_pa_kv_cache_cuda);
  }

  Operand key_, key_cache_, slots_, value_, value_cache_;
  std::array<Operand, 3> unused_;
  bool is_grouped_ = false;
  ScatterArguments arguments_{};
};

}  // namespace

extern "C" {

// NOLINTBEGIN(readability-non-const-parameter): the interface has them so
aclnnStatus aclnnScatterPaKvCacheGetWorkspaceSize(
    const aclTensor* key, aclTensor* keyCacheRef, const aclTensor* slotMapping,
    const aclTensor* value, aclTensor* valueCacheRef, const aclTensor* compressLensOptional,
    const aclTensor* compressSeqOffsetOptional, const aclTensor* seqLensOptional,
    char* cacheModeOptional, char* scatterModeOptional, const aclIntArray* /*stridesOptional*/,
    const aclIntArray* /*offsetsOptional*/, uint64_t* workspaceSize, aclOpExecutor** executor) {
  return plan<Scatter>(__func__, workspaceSize, executor, key, keyCacheRef, slotMapping, value,
                       valueCacheRef,
                       std::array{compressLensOptional, compressSeqOffsetOptional, seqLensOptional},
                       cacheModeOptional, scatterModeOptional);
}
OPGATE_DEFINE_EXECUTE(aclnnScatterPaKvCache, Scatter)
// NOLINTEND(readability-non-const-parameter)

}  // extern "C"
}  // namespace opgate::acl
