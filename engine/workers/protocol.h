// What a pool and a worker say to each other:
//
//   pool: Start       worker: Greeting
//   pool: RunRequest  worker: Notice, any number of times, and then LegResult
//   pool: Question    worker: Answer
#pragma once

#include <string>
#include <variant>

#include "core/case.h"
#include "core/encoding.h"
#include "core/result.h"
#include "engine/run/path.h"

namespace opgate {

struct Start {
  Message setup;  // which only the worker's program reads
  int device = 0;
};

struct RunRequest {
  Case test;
  int64_t kept_bytes = 0;  // as for Path::keep_storage()
  bool announces = false;  // a notice tells each time that the operator is entered and left
};

// Both are the program's own.
struct Question {
  Message content;
};
struct Answer {
  Message content;
};

struct Greeting {
  std::string problem;  // why the worker cannot start; empty when it is ready
  Device device;
};

// What a crash or a timeout is to be blamed on.
struct Notice {
  bool is_in_operator = false;
  std::string place;
};

using Request = std::variant<RunRequest, Question>;
using Reply = std::variant<Greeting, Notice, LegResult, Answer>;

}  // namespace opgate
