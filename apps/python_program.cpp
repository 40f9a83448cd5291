// The entry points of libopgate_python.so, which the Python package calls.
#include "apps/builtin_operators.h"
#include "graph/binding.h"
#include "graph/validation.h"
#include "python/native/operators.h"
#include "paths/python/python_path.h"

extern "C" {

__attribute__((visibility("default"))) int opgate_serve(opgate::PythonCallback callback) {
  return opgate::serve_from_python(opgate::builtin_operators(), callback, &opgate::graph::kRunner);
}

// A reply stays valid until the thread's next call.
__attribute__((visibility("default"))) const char* opgate_answer(const char* request) {
  thread_local std::string reply;
  reply = opgate::answer_for_operators(opgate::builtin_operators(), request);
  return reply.c_str();
}

__attribute__((visibility("default"))) const char* opgate_answer_for_builders(const char* request) {
  static const opgate::Registry registry = opgate::builtin_operators();
  thread_local std::string reply;
  reply = opgate::graph::answer_for_builders(registry, request);
  return reply.c_str();
}
}
