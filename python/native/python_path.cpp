#include "python/native/python_path.h"

#include <nlohmann/json.hpp>

#include "harness/execution/host_path.h"
#include "harness/workers/serve.h"

namespace opgate {
namespace {

using nlohmann::json;

class PythonPath final : public HostPath {
 public:
  PythonPath(PythonCallback callback, const WorkerSettings& settings)
      : HostPath(settings.path), callback_(callback) {
    ask({{"step", "start"},
         {"leg", settings.leg},
         {"scratch", settings.scratch},
         {"libraries", settings.path.libraries},
         {"results_kept", kResultsKept}});
    refuse_fall_through();
  }

  std::string implementation() const override { return implementation_; }

  void bind(const Call& call) override {
    HostPath::bind(call);
    json arguments = json::array();
    for (const Argument& argument : call.arguments) {
      if (!argument.returned) arguments.push_back(to_json(argument));
    }
    implementation_ = ask({{"step", "bind"}, {"function", call.function}, {"arguments", arguments}})
                          .at("implementation");
  }

  void unbind() override {
    ask({{"step", "unbind"}});
    HostPath::unbind();
  }

  LaunchFacts facts() override { return facts_; }

 private:
  std::vector<Returned> invoke() override {
    const json reply = ask({{"step", "launch"}});
    std::vector<Returned> returned;
    for (const json& tensor : reply.at("returned")) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): Python gives an address as a number
      returned.push_back({reinterpret_cast<void*>(tensor.at("address").get<std::uintptr_t>()),
                          tensor.at("dtype"), tensor.at("shape"), tensor.at("strides")});
    }
    for (const json& label : reply.at("unseen_updates"))
      inspection().findings.push_back({label, "declared",
                                       "a compiled graph can lose its in-place update; the schema "
                                       "must declare it, as Tensor(a!)"});
    facts_ = {.microseconds = reply.at("microseconds").get<double>(),
              .evidence = reply.at("evidence")};
    return returned;
  }

  json ask(const json& request) const {
    const char* text = callback_(request.dump().c_str());
    if (text == nullptr) throw std::runtime_error("the Python worker gave no reply");
    json reply = json::parse(text);
    if (reply.contains("refusal")) throw Refused(reply.at("refusal").get<std::string>());
    if (reply.contains("error")) throw ExecutionError(reply.at("error").get<std::string>());
    return reply;
  }

  json describe(TensorId id) const {
    const Tensor& tensor = call()[id];
    return {{"address", reinterpret_cast<std::uintptr_t>(storage(id))},
            {"label", tensor.label},
            {"storage_elements", tensor.layout.storage_elements()},
            {"dtype", info(tensor.dtype).name},
            {"shape", tensor.layout.shape},
            {"strides", tensor.layout.strides},
            {"offset", tensor.layout.offset},
            {"in_place", tensor.role == Role::in_place}};
  }

  json to_json(const Argument& argument) const {
    // A float goes as text, because JSON has no Inf or NaN.
    const auto real = [](double number) { return json{{"float", repr(number)}}; };
    return std::visit(Overloaded{[](std::monostate) { return json{{"plain", nullptr}}; },
                                 [&](TensorId id) { return json{{"tensor", describe(id)}}; },
                                 [&](const TensorList& list) {
                                   json members = json::array();
                                   for (const TensorId id : list) members.push_back(describe(id));
                                   return json{{"tensors", members}};
                                 },
                                 [&](const Scalar& scalar) {
                                   if (scalar.dtype == DType::boolean)
                                     return json{{"plain", scalar.value != 0}};
                                   return is_float(scalar.dtype)
                                              ? real(scalar.value)
                                              : json{{"plain", static_cast<int64_t>(scalar.value)}};
                                 },
                                 [&](float number) { return real(number); },
                                 [&](double number) { return real(number); },
                                 [](const auto& plain) { return json{{"plain", plain}}; }},
                      argument.value);
  }

  PythonCallback callback_;
  std::string implementation_;
  LaunchFacts facts_;
};

}  // namespace

int serve_from_python(const Registry& registry, PythonCallback callback) noexcept {
  return serve(registry, [&](const WorkerSettings& settings) {
    return std::make_unique<PythonPath>(callback, settings);
  });
}

}  // namespace opgate
