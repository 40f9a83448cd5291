// What the engine asks of Python. opgate/worker/ and opgate/paths/ implement these classes, and
// python/native/ binds them. Their methods throw what Python raised, as InvalidCase, HookError,
// Refused, Unable or ExecutionError.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/run/path.h"
#include "engine/specs/description.h"

namespace opgate {

// One of the engine's tensors, as Python sees it.
struct TensorView {
  std::string label;
  Role role = Role::input;
  bool is_unlisted = false;
  bool is_sparse = false;
  DType dtype = DType::float32;
  Layout layout;
  std::byte* storage = nullptr;
  int64_t guard_before = 0, guard_after = 0;  // in bytes
  std::optional<int> given;                   // as in CaseTensor
  Reach reach;
};

// One of Python's tensors, on the CPU.
struct HostTensor {
  void* data = nullptr;
  std::string dtype;  // which opgate may not know
  Dims shape, strides;
  std::shared_ptr<const void> owner;
};

struct PassedArgument {
  std::string name;
  bool by_keyword = false;
  Literal value;  // unless it has tensors
  std::vector<TensorView> tensors;
  bool is_list = false;
  std::vector<DType> scalar_dtypes;  // of a scalar that carries its dtype, or of each in a list
};

// The first seven are as in Call.
struct PythonCall {
  std::string function, api_name, provider;
  int pattern = 0;
  NamedValues context;
  std::string compute_dtype, accumulate;
  std::vector<PassedArgument> arguments;
  std::vector<std::string> written;  // the labels of the outputs that are arguments
  std::optional<int> returned;       // how many more there are, if that is known
  // As in Call.
  bool is_learnt = false, is_extreme = false, is_retyped = false, is_unforeseen = false;
};

// The arrays are those of a Reference::Output.
struct GoldenOutput {
  std::string dtype;
  std::vector<std::string> other_dtypes;
  Dims shape;
  HostTensor values;
  std::optional<HostTensor> magnitudes, others, exact;
  bool is_exempt = false;
};

// The rounding ensemble of one call's golden.
class Ensemble {
 public:
  virtual ~Ensemble() = default;
  // Nothing for an output that the golden leaves open.
  virtual std::vector<std::optional<Comparison>> judge(const std::vector<TensorView>& results) = 0;
};

// As a Reference.
struct GoldenResults {
  std::vector<GoldenOutput> outputs;
  std::size_t returned = 0;
  std::vector<std::string> warnings;
  bool is_callee = false;
  bool knows_case = false;
  bool is_degenerate = false;
  std::shared_ptr<Ensemble> ensemble;
};

// As a learning::Answer. The values are of float64.
struct PythonAnswer {
  std::vector<Dims> shapes;
  std::vector<HostTensor> values;
  int64_t steps = 0, elements = 0;
  bool tests_infinity = false, is_interpreted = false;
};

struct ReviewedOutput {
  std::size_t index = 0;  // among the call's outputs
  TensorView result, golden;
  bool cross_check = false;
};

struct HookVerdict {
  bool passed = false;
  std::string reason;
  Dims indices;
  std::map<std::string, double> figures;
};

// What pre_compare has made of an output, with complex numbers as their parts.
struct HookArrays {
  HostTensor result, golden, magnitudes;
};

using Review = std::variant<std::monostate, HookVerdict, HookArrays>;

struct ReturnedTensor {
  HostTensor copy;
  std::uintptr_t origin = 0;  // tells its memory on the device from that of other results
  bool is_view = false;       // of an argument
};

struct Launch {
  std::vector<ReturnedTensor> returned;
  std::vector<Finding> findings;
  std::vector<std::string> unchecked;
  double microseconds = 0;
  std::map<std::string, int64_t> evidence;
};

struct TorchDevice {
  std::string name;
  int count = 0;           // as in Device
  bool can_guard = false;  // opgate's allocator suits it
};

// Python's half of a Path.
class Launcher {
 public:
  virtual ~Launcher() = default;

  virtual TorchDevice describe_device() = 0;
  // Returns what will run.
  virtual std::string bind(const PythonCall& call) = 0;
  virtual void unbind() = 0;
  virtual Launch launch() = 0;
  virtual std::string ready_further_launch(const std::string& procedure, int number) = 0;

  // Says whether it replays, and on which platform.
  virtual std::pair<bool, std::string> start_timing(bool replays) = 0;
  virtual void poison_results() = 0;
  virtual void upload() = 0;
  virtual double timed_launch() = 0;
  virtual Launch timed_results() = 0;
  virtual double time_copy(int64_t size) = 0;
};

// The numbers are those of a graph's values.
struct GraphNode {
  std::string kind;
  std::vector<std::size_t> inputs, results, updated;
  Dims numbers, shape;
  bool is_compact = false;
  std::optional<PythonCall> call;
  std::map<std::string, std::size_t> values;  // by the labels of the call's tensors
};

class GraphLauncher {
 public:
  virtual ~GraphLauncher() = default;
  virtual void write(std::size_t value, const TensorView& tensor) = 0;
  virtual void step() = 0;
  virtual void read(std::size_t value, const TensorView& tensor) = 0;
};

// A process's Python, with all that the user has named loaded.
class Python : public Describer {
 public:
  // The shapes and dtypes that a plugin's describe hook makes of a row's further columns.
  virtual NamedValues complete(const std::string& api_name, const NamedValues& columns) = 0;
  // A line for each API that no plugin serves.
  virtual std::vector<std::string> remarks(const std::vector<std::string>& api_names) = 0;

  // It writes the tensors in place, and gives the scalars that it has changed.
  virtual std::map<std::string, std::vector<double>> customize(const PythonCall& call) = 0;
  virtual GoldenResults golden(const PythonCall& call) = 0;
  // Runs the golden plainly. The question is one of kQuestionNames.
  virtual std::optional<PythonAnswer> answer(const PythonCall& call,
                                             const std::string& question) = 0;
  virtual std::vector<Review> review(const PythonCall& call,
                                     const std::vector<ReviewedOutput>& outputs) = 0;

  virtual std::shared_ptr<Launcher> launcher(bool compiles) = 0;
  virtual std::shared_ptr<GraphLauncher> load_graph(const std::vector<GraphNode>& nodes,
                                                    const std::vector<std::size_t>& outputs,
                                                    bool compiles) = 0;
  // That of the C path, for hooks to know.
  virtual void note_device(const std::string& name) = 0;
  // Since the last time.
  virtual std::vector<std::string> files_read() = 0;
};

}  // namespace opgate
