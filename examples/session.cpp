// Validates a kernel for aclnnAdd in this process, with no file and no flag.
#include "engine/session.h"

#include "apps/builtin_operators.h"
#include "paths/host/function_path.h"

using namespace opgate;

const auto add = [](const HostCall& host) {
  const auto alpha = static_cast<float>(host.call.number("alpha"));
  for (int64_t i = 0; i < host.call.tensor("out")->layout.elements(); ++i)
    host.data<float>("out")[i] = host.data<float>("self")[i] + alpha * host.data<float>("other")[i];
};

int main() try {
  const Slot matrix = dense_slot(DType::float32, {33, 70});
  const Case test{.name = "odd_sizes",
                  .api_name = "aclnnAdd",
                  .slots = {matrix, matrix, matrix},
                  .attributes = {{"alpha", 0.5}},
                  .scalars = {{{{DType::float32}}}}};
  Session session(builtin_operators(), make_function_path(add));
  const LegResult result = session.run({test}).front().legs.front();
  fmt::print("{} {}\n", name_of(result.outcome), result.reason);
  return result.outcome == Outcome::pass ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
