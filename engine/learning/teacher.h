// The example, and the reference as something that can be asked about other calls.
#pragma once

#include <functional>

#include "core/declarations.h"
#include "engine/learning/drawing.h"

namespace opgate::learning {

enum class Question : std::uint8_t {
  results,
  probe,   // is it a legal one, and how much work is it?
  unread,  // puts NaN where the reference does not read, and has an answer only if there is such a
           // place
};

inline constexpr std::array kQuestionNames{"results", "probe", "unread"};

struct Answer {
  std::vector<Dims> shapes;         // of what is returned
  std::vector<double> values;       // of that, and of what is written
  int64_t steps = 0, elements = 0;  // that the steps make
  bool tests_infinity = false;      // some step does
  // Kernels run in Triton's interpreter, which has no bfloat16 and takes long over each row.
  bool is_interpreted = false;

  bool is_like(const Answer& other) const;
  // The norm of the difference, over that of the values.
  double distance_to(const Answer& other) const;
};

// Nothing where the reference raises.
using Oracle = std::function<std::optional<Answer>(Call&, Question)>;

struct Lesson {
  Call call;
  // For profiled(). One without values stays as it is, and so does each other tensor of the call.
  std::vector<TensorModel> tensors;
  std::vector<Dims> results;  // the shapes of what the example returns
  bool gives_nan = false;
  Dims held_sizes;  // of tensors that only the kernel has, such as its workspace
  Declarations declarations;
  AxisSizes declared_sizes;
  std::vector<Constraint> constraints;
  std::function<void(Call&)> customize;  // may be empty
  Oracle oracle;
};

// The hook has the last word on all but indices and lengths.
void put_customized(const Model& model, const Drawn& drawn,
                    const std::function<void(Call&)>& customize, Call& call);

class Teacher {
 public:
  // Keeps a reference to it.
  explicit Teacher(const Lesson& lesson) : lesson_(lesson) {}

  const Lesson& lesson() const { return lesson_; }
  bool keeps_constraints(const AxisSizes& sizes) const;
  // Nothing unless the call is legal, as far as the declarations and the reference show.
  std::optional<Answer> ask(const Model& model, const Departure& departure,
                            Question question = Question::results) const;
  std::optional<Answer> ask(const Model& model, const Drawn& drawn,
                            Question question = Question::results) const;
  // Whatever the reference gives, if it does not raise.
  std::optional<Answer> run(const Model& model, const Drawn& drawn,
                            Question question = Question::results) const;

 private:
  bool follows_arguments(const Model& model, const Drawn& drawn, const Answer& answer) const;

  const Lesson& lesson_;
};

// Whether both are answers, and the same.
bool are_alike(const std::optional<Answer>& a, const std::optional<Answer>& b);

}  // namespace opgate::learning
