// What opgate.verify hands to the engine. opgate/verifying/subject.py implements it.
#pragma once

#include <string>
#include <vector>

#include "core/procedure.h"

#include "paths/python/interface.h"

namespace opgate {

// One of the example's tensors. Its data stays in Python.
struct GivenTensor {
  std::string name;
  Role role = Role::input;
  DType dtype = DType::float32;
  Layout layout;
  ValueRange range;                                 // for data that has to be drawn
  bool keeps_layout = false, keeps_values = false;  // as in Parameter
  bool is_optional = false;
  bool is_absent = false;  // an optional one
};

struct GivenExample {
  std::string name;
  std::vector<GivenTensor> tensors;
  NamedValues values;  // of the other arguments that probes may change
  Declarations declarations;
  HookFacts hooks;
  uint64_t seed = 0;
};

// What the learner is to know besides.
struct GivenLesson {
  // By name, the part that learning::corner_of() names, in float64. The others stay as they are.
  std::map<std::string, HostTensor> corners;
  std::vector<std::string>
      derived;  // tensors that Python makes to fit the others, such as gradients
  std::vector<Dims> results;
  bool gives_nan = false;
  Dims held_sizes;
};

// One launch of a case.
struct SubjectLaunch {
  // A tensor that is not given has its data, which lasts for the launch.
  PythonCall call;
  bool is_newly_bound = false;
  bool carries_state = false;
  bool is_further = false;  // see Path::ready_further_launch
};

struct SubjectFacts {
  std::vector<Finding> findings;
  std::vector<std::string> unchecked;
  std::size_t digest = 0;  // of all results
};

// A kernel and its reference. A launch throws Unable where the case is to be left out.
class Subject {
 public:
  virtual ~Subject() = default;

  virtual void begin(const std::string& name, const std::string& procedure,
                     bool may_be_refused) = 0;
  virtual SubjectFacts launch(const SubjectLaunch& launch) = 0;
  virtual std::string ready_further_launch(int number) = 0;
  // The results of the latest launch.
  virtual std::vector<Comparison> judge() = 0;
  // As in Python.
  virtual std::optional<PythonAnswer> answer(const PythonCall& call,
                                             const std::string& question) = 0;
  // As in Describer.
  virtual bool holds(const std::string& rule, const AxisSizes& sizes) = 0;
};

}  // namespace opgate
