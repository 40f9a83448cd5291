#include "paths/python/verification.h"

#include <algorithm>
#include <utility>

#include "engine/learning/learner.h"
#include "engine/learning/learnt_spec.h"
#include "engine/learning/profile.h"
#include "engine/specs/declarations.h"
#include "paths/python/arguments.h"
#include "paths/python/lessons.h"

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
      const Tensor tensor = learning::without_reach((*call_)[id]);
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

  std::string ready_further_launch(Procedure /*procedure*/, int number) override {
    std::string manner = subject_.ready_further_launch(number);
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
  OpSpec spec = users_spec("kernel");
  spec.torch.api_name = spec.name;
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
  // What is learnt gives the other sizes, since it keeps all that the example shows.
  spec.probes = {};
  for (Axis& axis : spec.axes) axis.is_width = false;
  for (std::size_t i = 0; i < given.tensors.size(); ++i)
    spec.parameters[i].optional |= given.tensors[i].is_optional;
  for (const Parameter& parameter : spec.parameters) {
    const bool takes_none = !parameter.holds_tensors() &&
                            (given.values.at(parameter.name).is_none() ||
                             std::ranges::any_of(parameter.tried_values, &Literal::is_none));
    spec.torch.entries.push_back({.parameter = parameter.name, .optional = takes_none});
  }
  return spec;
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

Verification::Verification(GivenExample given, Subject& subject)
    : given_(std::move(given)),
      subject_(subject),
      spec_(spec_of(given_, subject)),
      hooks_{given_.hooks},
      session_({}, std::make_unique<SubjectPath>(subject),
               {.cases = {.api = Api::torch,
                          .seed = given_.seed,
                          .byte_limit = int64_t{1} << 50,
                          .user_specs = this},
                .run = {.repetitions = 1, .warm_up = false}}),
      example_(case_of(given_)),
      probes_{{example_.name, {example_}}} {}

std::vector<Probe> Verification::listed(std::vector<Probe> probes) {
  for (const Probe& probe : probes) probes_.insert_or_assign(probe.test.name, probe);
  return probes;
}

std::vector<Probe> Verification::own_probes() {
  SeenProbes seen;
  return listed(derive_probes(example_, session_.domain(), {ProbeKind::standard}, seen));
}

const learning::Model& Verification::learn_from(const GivenLesson& given) {
  const BoundCase bound = bind_case(example_, {}, session_.domain().settings());
  learning::Lesson lesson{.call = bound.call,
                          .results = given.results,
                          .gives_nan = given.gives_nan,
                          .held_sizes = given.held_sizes,
                          .declarations = given_.declarations,
                          .declared_sizes = bound.sizes,
                          .constraints = spec_.constraints,
                          .oracle = oracle_of(std::bind_front(&Subject::answer, &subject_))};
  for (const Tensor& tensor : bound.call.tensors) {
    if (std::ranges::count(given.derived, tensor.name) > 0) continue;
    learning::TensorModel& sample =
        lesson.tensors.emplace_back(learning::TensorModel{.name = tensor.name,
                                                          .role = tensor.role,
                                                          .dtype = tensor.dtype,
                                                          .shape = tensor.layout.shape});
    if (!given.corners.contains(tensor.name)) continue;
    const Actual corner = copy_of(given.corners.at(tensor.name));
    sample.corner = corner.shape;
    sample.values = corner.data->read_as_double({0, element_count(corner.shape)});
  }
  model_ = std::make_shared<learning::Model>(learning::learn(lesson));
  learnt_spec_ = learning::spec_of(spec_, model_);
  learnt_example_ = example_;
  // No other process needs to read it.
  learnt_example_.learnt = std::make_shared<Message>();
  for (const learning::TensorModel& tensor : model_->tensors) {
    const auto slot =
        std::ranges::find(given_.tensors, tensor.name, &GivenTensor::name) - given_.tensors.begin();
    if (tensor.content != learning::Content::given)
      learnt_example_.slots.at(slot).members.front().given.reset();
  }
  return *model_;
}

std::vector<Probe> Verification::learnt_probes(bool with_layouts, bool with_huge) {
  SeenProbes seen;
  ProbeKinds kinds{ProbeKind::standard};
  if (with_huge) kinds.insert(ProbeKind::huge);
  std::vector<Probe> probes =
      opgate::learnt_probes(learnt_example_, *model_, session_.domain(), kinds, with_layouts, seen);
  // A declaration may have given a probe of that name.
  std::erase_if(probes, [&](const Probe& each) {
    return !each.test.patterns.empty() && probes_.contains(each.test.name) &&
           !probes_.at(each.test.name).test.learnt;
  });
  return listed(std::move(probes));
}

std::optional<learning::Departure> Verification::departure_of(const std::string& name) const {
  const std::string start = example_.name + kProbeMark;
  if (!learnt_example_.learnt || !model_->obstacle.empty() || !name.starts_with(start) ||
      (probes_.contains(name) && !probes_.at(name).test.learnt))
    return {};
  return learning::departure_named(*model_, name.substr(start.size()));
}

const Probe* Verification::probe_named(const std::string& name) {
  if (const auto departure = probes_.contains(name) ? std::nullopt : departure_of(name)) {
    auto probe = learnt_probe(learnt_example_, *model_, *departure, session_.domain());
    if (probe) probes_.emplace(name, std::move(*probe)).first->second.test.name = name;
  }
  return probes_.contains(name) ? &probes_.at(name) : nullptr;
}

CaseResult Verification::run(const std::string& name) { return run(probes_.at(name)); }

CaseResult Verification::run(const Probe& probe) {
  const Case& test = probe.test;
  CaseResult result{.name = test.name};
  hooks_.poison_unread = {};
  const Examination found = session_.examine(test);
  const auto bound = found.refusal ? std::nullopt : session_.domain().bind(test);
  subject_.begin(test.name, fmt::to_string(test.procedure), bound && bound->may_be_refused);
  if (!probe.skip_reason.empty() || found.refusal) {
    result.legs = {found.refusal.value_or(unsupported_result(probe.skip_reason))};
    return result;
  }
  // It runs the reference, so only the call that is launched gets it.
  hooks_.poison_unread = [&](Call& call) {
    oracle_of(std::bind_front(&Subject::answer, &subject_))(call, learning::Question::unread);
  };
  result.legs = session_.run_alone(test).legs;
  hooks_.poison_unread = {};
  return result;
}

std::optional<Diagnosis> Verification::explain(const std::string& name) {
  const auto failing = departure_of(name);
  if (!failing) return {};
  const learning::Cause& cause = causes_.emplace_back(
      session_.cause_of(learnt_example_, *model_, *failing,
                        [&](const Probe& probe) { return run(probe).outcome(); }));
  return {{example_.name + kProbeMark + label_of(*model_, cause.smallest), cause.sentence(*model_),
           differences_of(*model_, cause.smallest), cause.assumption(*model_),
           cause.skip_word(*model_)}};
}

std::string Verification::earlier_failure_like(const std::string& name) const {
  const auto departure = causes_.empty() ? std::nullopt : departure_of(name);
  const auto cause = std::ranges::find_if(causes_, [&](const learning::Cause& each) {
    return departure && each.covers(*model_, *departure, session_.key_of(example_));
  });
  return cause == causes_.end() ? ""
                                : example_.name + kProbeMark + label_of(*model_, cause->smallest);
}

}  // namespace opgate
