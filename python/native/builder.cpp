#include "graph/binding.h"

#include <mutex>
#include <nlohmann/json.hpp>

#include "graph/file.h"

namespace opgate::graph {
namespace {

struct OpenBuilder {
  OpenBuilder(const std::string& name, const Registry& registry, ErrorMode mode)
      : builder(name, registry, mode), reader(builder) {}

  Builder builder;
  NodeReader reader;
};

nlohmann::json described(const std::vector<Value>& values) {
  nlohmann::json list = nlohmann::json::array();
  for (const Value& value : values)
    list.push_back(
        {{"name", value.name}, {"dtype", info(value.dtype).name}, {"shape", value.shape}});
  return list;
}

nlohmann::json answer_for_one(OpenBuilder& open, const std::string& step,
                              const nlohmann::json& request) {
  Builder& builder = open.builder;
  const auto value = [&] {
    return request.at("value").is_null() ? Op() : open.reader.find(request.at("value"));
  };
  const auto where = [&] { return Where(request.at("where").get<std::string>()); };
  if (step == "add") return open.reader.add(request.at("node"), where());
  if (step == "shape") return described({builder.shape(value())});
  if (step == "output") builder.output(request.at("name"), value(), where());
  if (step == "report") builder.report(request.at("problem"), where());
  if (step == "program_shape") {
    const ProgramShape shape = builder.program_shape();
    return nlohmann::json::array({described(shape.parameters), described(shape.outputs)});
  }
  return step == "build" ? nlohmann::json(to_json(builder.build())) : nlohmann::json();
}

nlohmann::json answer_request(const Registry& registry, const nlohmann::json& request) {
  static std::mutex mutex;
  static std::map<int64_t, OpenBuilder> builders;
  static int64_t count = 0;
  const std::scoped_lock lock(mutex);
  const std::string step = request.at("step");
  if (step == "print") {
    const Graph graph =
        from_json(request.at("json").get<std::string>(), registry, request.at("origin"));
    return nlohmann::json::array({graph.text(), graph.dot()});
  }
  if (step == "open") {
    builders.try_emplace(++count, request.at("name").get<std::string>(), registry,
                         request.at("immediate") ? ErrorMode::immediate : ErrorMode::deferred);
    return count;
  }
  for (const int64_t closed : request.at("closed")) builders.erase(closed);
  return answer_for_one(builders.at(request.at("builder")), step, request);
}

}  // namespace

std::string answer_for_builders(const Registry& registry, const std::string& request) {
  nlohmann::json reply;
  try {
    reply["answer"] = answer_request(registry, nlohmann::json::parse(request));
  } catch (const std::exception& error) {
    reply = {{"error", error.what()}};
  }
  return reply.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace opgate::graph
