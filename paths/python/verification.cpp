#include "paths/python/verification.h"

#include <algorithm>
#include <utility>

#include "engine/learning/learnt_spec.h"
#include "engine/specs/declarations.h"
#include "paths/python/arguments.h"

namespace opgate {
namespace {

class SubjectPath final : public Path, private Holder {
 public:
  explicit SubjectPath(Subject& subject) : subject_(subject) {}

  Device device() override { return {}; }
  Holder* holder() override { return this; }
  std::string implementation() const override { return ""; }

  void bind(const Call& /*call*/) override { next_.is_newly_bound = true; }
  void unbind() override {}
  void keep_storage(int64_t /*bytes*/) override {}
  void write(TensorId /*tensor*/, int64_t /*offset*/,
             std::span<const std::byte> /*bytes*/) override {
    throw std::logic_error(kHeld);
  }
  void read(TensorId /*tensor*/, int64_t /*offset*/, std::span<std::byte> /*bytes*/) override {
    throw std::logic_error(kHeld);
  }
  Placement placement(TensorId /*tensor*/) override { throw std::logic_error(kHeld); }

  void plan() override {}
  void prepare() override {}
  void synchronize() override {}

  void launch() override {
    std::deque<std::vector<std::byte>> drawn;
    next_.call = to_python(*call_, [&](TensorId id) {
      const Tensor& tensor = (*call_)[id];
      return view_of(tensor,
                     tensor.given
                         ? nullptr
                         : drawn.emplace_back(storage_image(*tensor.data, tensor.layout)).data());
    });
    facts_ = subject_.launch(std::exchange(next_, {}));
  }

  LaunchFacts facts() override { return {}; }
  Inspection inspect() override {
    return {std::exchange(facts_.findings, {}), {facts_.unchecked.begin(), facts_.unchecked.end()}};
  }

  std::string ready_further_launch() override {
    std::string manner = subject_.ready_further_launch();
    next_.is_further = !manner.empty();
    return manner;
  }

  TimingSetup start_timing(BenchMode /*mode*/) override { throw Unable(kUntimed); }
  LaunchTimes timed_launch() override { throw Unable(kUntimed); }

 private:
  static constexpr const char* kHeld = "the tensors of verify are held in Python";
  static constexpr const char* kUntimed = "verify times nothing";

  void load(const Call& call, bool in_place_too) override {
    call_ = &call;
    next_.carries_state = !in_place_too;
  }
  std::vector<Comparison> judge() override { return subject_.judge(); }
  Digests digest() override { return {{facts_.digest}}; }

  Subject& subject_;
  const Call* call_ = nullptr;
  SubjectLaunch next_;
  SubjectFacts facts_;
};

OpSpec spec_of(const GivenExample& given, Subject& subject) {
  OpSpec spec{.name = "kernel", .torch = {.api_name = "kernel"}, .is_built_in = false};
  for (const GivenTensor& tensor : given.tensors)
    spec.parameters.push_back({.name = tensor.name,
                               .role = tensor.role,
                               .axes = {"..."},
                               .range = tensor.range,
                               .is_passed = true,
                               .keeps_layout = tensor.keeps_layout,
                               .keeps_values = tensor.keeps_values});
  for (const auto& value : given.values)
    spec.parameters.push_back({.name = value.first, .kind = Kind::expression});
  apply_declarations(spec, given.declarations, std::bind_front(&Subject::holds, &subject));
  for (const Parameter& parameter : spec.parameters) {
    const bool takes_none = !parameter.holds_tensors() &&
                            (given.values.at(parameter.name).is_none() ||
                             std::ranges::any_of(parameter.tried_values, &Literal::is_none));
    spec.torch.entries.push_back({.parameter = parameter.name, .optional = takes_none});
  }
  return spec;
}

std::optional<learning::Answer> ask(Subject& subject, const learning::Model& model,
                                    const learning::Drawn& drawn) {
  LentTensors lent;
  PythonCall call;
  for (std::size_t i = 0; i < drawn.data.size(); ++i) {
    const learning::Sample& sample = model.tensors[i].sample;
    const Tensor tensor{.dtype = sample.dtype,
                        .layout = Layout::dense(drawn.shapes[i]),
                        .data = make_listed_source(sample.dtype, drawn.data[i])};
    call.arguments.push_back({.name = sample.name, .tensors = {lent.lend(tensor)}});
  }
  for (const auto& [name, value] : drawn.values)
    call.arguments.push_back({.name = name, .value = value});
  return subject.ask(call);
}

Case case_of(const GivenExample& given) {
  Case test{.name = given.name,
            .api_name = "kernel",
            .attributes = {given.values.begin(), given.values.end()}};
  for (const GivenTensor& tensor : given.tensors) {
    Slot& slot = test.slots.emplace_back();
    if (tensor.is_absent) continue;
    Layout layout = tensor.layout;
    const bool is_dense = layout.offset == 0 && layout.strides == row_major_strides(layout.shape);
    layout.storage_shape = is_dense ? layout.shape : Dims{layout.extent()};
    slot.members = {{.dtype = tensor.dtype, .layout = layout, .given = 0}};
  }
  return test;
}

}  // namespace

Verification::Verification(const GivenExample& given, Subject& subject)
    : Verification(given, spec_of(given, subject), subject) {}

Verification::Verification(const GivenExample& given, const learning::Lesson& lesson,
                           Subject& subject)
    : Verification(given, learning::learn(lesson, std::bind_front(ask, std::ref(subject))),
                   subject) {}

Verification::Verification(const GivenExample& given, const learning::Model& model,
                           Subject& subject)
    : Verification(given, learning::spec_of("kernel", model), subject) {
  description_ = describe(model);
  for (Slot& slot : cases_.front().test.slots) slot.members.front().given.reset();
}

Verification::Verification(const GivenExample& given, OpSpec spec, Subject& subject)
    : subject_(subject),
      spec_(std::move(spec)),
      hooks_{{.has_customize = given.has_customize}},
      session_({}, std::make_unique<SubjectPath>(subject),
               {.cases = {.api = Api::torch,
                          .seed = given.seed,
                          .byte_limit = int64_t{1} << 50,
                          .user_specs = this},
                .run = {.repetitions = 1, .warm_up = false}}),
      cases_{{case_of(given)}} {}

const std::vector<Probe>& Verification::cases(bool with_probes) {
  cases_.resize(1);
  SeenProbes seen;
  if (with_probes)
    std::ranges::move(
        derive_probes(cases_.front().test, session_.domain(), {ProbeKind::standard}, seen),
        std::back_inserter(cases_));
  // The example's own data serves those.
  const auto is_unlearnt = [](const Probe& each) { return each.varies <= Varies::procedures; };
  if (!description_.empty()) std::erase_if(cases_, is_unlearnt);
  return cases_;
}

CaseResult Verification::run(std::size_t index) {
  const Probe& probe = cases_.at(index);
  if (!probe.skip_reason.empty())
    return {.name = probe.test.name, .legs = {unsupported_result(probe.skip_reason)}};
  subject_.begin(probe.test.name, fmt::to_string(probe.test.procedure));
  return session_.run({probe.test}).front();
}

}  // namespace opgate
