// The structs that pass between the engine and a Python worker.

#include "paths/python/settings.h"
#include "python/native/module.h"

namespace opgate {
namespace {

void bind_settings(nb::module_& module) {
  OPGATE_RECORD(module, Provider, name, path);
  OPGATE_RECORD(module, UserSettings, plugins, imports, loaded_libraries, providers, torch_device,
                compile_backend, fullgraph);
  OPGATE_RECORD(module, PathSettings, libraries, checks, device, has_named_libraries, backend);
  OPGATE_RECORD(module, PythonSettings, user, path, is_aclnn, has_dynamic_shapes, scratch);
}

void bind_descriptions(nb::module_& module) {
  OPGATE_RECORD(module, PatternParameter, name, kind, role, by_keyword);
  OPGATE_RECORD(module, CallPattern, api_name, is_aclnn, has_spec, slots, attributes, outputs,
                in_place, golden_api, golden_options, parameters);
  OPGATE_RECORD(module, ValueRange, low, high);
  OPGATE_RECORD(module, Axis, name, low, high, is_width, step);
  OPGATE_RECORD(module, TensorDeclaration, axes, shape_like, dtype_like, dtypes, role, range,
                optional, holds, bound, distinct, distinct_in_rows, padding, rows, is_fixed);
  module.def("axes_in", [](const std::string& size) { return AxisExpression(size).names(); });
  module.def("size_of", [](const std::string& size, const std::map<std::string, int64_t>& sizes) {
    return AxisExpression(size).at({sizes.begin(), sizes.end()});
  });
  module.def("bound_names",
             [] { return std::vector<std::string>(kBoundNames.begin(), kBoundNames.end()); });
  module.def("row_names",
             [] { return std::vector<std::string>(kRowNames.begin(), kRowNames.end()); });
  OPGATE_RECORD(module, Declarations, tensors, axes, constraints, values, repeatable, may_refuse);
  OPGATE_RECORD(module, ToleranceRule, standard, is_quant, rtol, atol, miss_fraction, limit);
  OPGATE_RECORD(module, HookFacts, pattern, has_plugin, rules, golden_source, has_customize,
                has_compare, has_pre_compare, may_autotune, may_capture);
  OPGATE_RECORD(module, Description, parameters, hooks, declarations);
}

nb::object memory_of_view(const TensorView& view, bool with_guards) {
  const int64_t before = with_guards ? view.guard_before : 0;
  const int64_t size = before + view.layout.storage_elements() * element_bytes(view.dtype) +
                       (with_guards ? view.guard_after : 0);
  if (size == 0) return nb::bytearray();
  return nb::steal(
      PyMemoryView_FromMemory(reinterpret_cast<char*>(view.storage - before), size, PyBUF_WRITE));
}

void bind_calls(nb::module_& module) {
  OPGATE_RECORD(module, Layout, shape, strides, offset, storage_shape);
  OPGATE_RECORD(module, Reach, lead_rows, index_shift, row_stride);
  OPGATE_RECORD(module, TensorView, label, role, is_unlisted, is_sparse, dtype, layout,
                guard_before, guard_after, given, reach)
      .def("memory", memory_of_view,
           nb::sig("def memory(self, with_guards: bool, /) -> memoryview"));
  OPGATE_RECORD(module, PassedArgument, name, by_keyword, value, tensors, is_list, scalar_dtypes);
  OPGATE_RECORD(module, PythonCall, function, api_name, provider, pattern, context, compute_dtype,
                accumulate, arguments, written, returned, is_learnt, is_extreme, is_retyped,
                is_unforeseen);
  OPGATE_RECORD(module, GraphNode, kind, inputs, results, updated, numbers, shape, is_compact, call,
                values);
}

void bind_results(nb::module_& module) {
  OPGATE_RECORD(module, GoldenOutput, dtype, other_dtypes, shape, values, magnitudes, others, exact,
                is_exempt);
  OPGATE_RECORD(module, GoldenResults, outputs, returned, warnings, is_callee, knows_case,
                is_degenerate, ensemble);
  OPGATE_RECORD(module, PythonAnswer, shapes, values, steps, elements, tests_infinity,
                is_interpreted);
  OPGATE_RECORD(module, ReviewedOutput, index, result, golden, cross_check);
  OPGATE_RECORD(module, HookVerdict, passed, reason, indices, figures);
  OPGATE_RECORD(module, HookArrays, result, golden, magnitudes);
  nb::class_<Finding>(module, "Finding")
      .def(nb::init<std::string, std::string, std::string, bool>(), nb::arg("tensor"),
           nb::arg("check"), nb::arg("text"), nb::arg("is_stray_write") = false);
  OPGATE_RECORD(module, ReturnedTensor, copy, origin, is_view);
  OPGATE_RECORD(module, Launch, returned, findings, unchecked, microseconds, evidence);
  OPGATE_RECORD(module, TorchDevice, name, count, can_guard);
}

}  // namespace

void bind_records(nb::module_& module) {
  bind_settings(module);
  bind_descriptions(module);
  bind_calls(module);
  bind_results(module);
}

}  // namespace opgate
