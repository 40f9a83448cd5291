#include "aclnnop/aclnn_apply_rotary_pos_emb_v2.h"
#include "e2e/ops/define.h"

namespace opgate::torch_ops::apply_rotary_pos_emb {
namespace {

int64_t number_of(std::string_view layout) {
  constexpr std::array<std::string_view, 4> kLayouts{"BSND", "SBND", "BNSD", "TND"};
  const auto* const found = std::ranges::find(kLayouts, layout);
  TORCH_CHECK(found != kLayouts.end(), "layout is '", layout,
              "'; it must be BSND, SBND, BNSD or TND");
  return found - kLayouts.begin() + 1;
}

void check_layout(const Tensor& /*query*/, const Tensor& /*key*/, const Tensor& /*cos*/,
                  const Tensor& /*sin*/, std::string_view layout, std::string_view /*mode*/) {
  number_of(layout);
}

void run(const Tensor& query, const Tensor& key, const Tensor& cos, const Tensor& sin,
         std::string_view layout, std::string_view mode) {
  std::string terminated(mode);
  call(aclnnApplyRotaryPosEmbV2GetWorkspaceSize, aclnnApplyRotaryPosEmbV2, Updated("query", query),
       Updated("key", key), Descriptor("cos", cos), Descriptor("sin", sin), number_of(layout),
       terminated.data());
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(opgate, library) {
  for (const char* name : {"apply_rotary_pos_emb", "apply_rotary_pos_emb_v2"})
    define<run, check_layout>(library, name,
                              "(Tensor(a!) query, Tensor(b!) key, Tensor cos, Tensor sin, str "
                              "layout='BSND', str rotary_mode='half') -> ()");
}

}  // namespace opgate::torch_ops::apply_rotary_pos_emb
