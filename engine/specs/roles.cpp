#include "engine/specs/roles.h"

#include <algorithm>

namespace opgate {
namespace {

bool is_named_as_output(std::string_view name, std::string_view function, bool is_last) {
  const bool is_backward = function.find("Backward") != std::string_view::npos ||
                           function.find("Grad") != std::string_view::npos;
  if (is_backward && (name == "gradOutput" || name == "gradOut" || name == "grad_output" ||
                      name == "attentionOut" || (!is_last && (name == "output" || name == "out"))))
    return false;
  if (name.ends_with("Optional")) name.remove_suffix(std::string_view("Optional").size());
  return name == "output" || name == "out" || name.ends_with("Ref") || name.ends_with("Out") ||
         name.ends_with("Output");
}

// A header that marks what is only read says that all other tensors may be written.
void add_unlisted_outputs(const std::vector<Parameter*>& tensors, bool are_listed) {
  if (std::ranges::none_of(tensors, &Parameter::is_const)) return;
  const auto is_read_only = [](const Parameter* each) {
    return each->is_const && each->role == Role::input;
  };
  for (auto each = tensors.begin(); each != tensors.end(); ++each) {
    if ((*each)->is_const || (*each)->role != Role::input) continue;
    // Only one that follows the outputs is surely not read, and may start as poison.
    const bool is_pure =
        !are_listed && std::none_of(each, tensors.end(), is_read_only) &&
        std::ranges::count(tensors.begin(), each, Role::output, &Parameter::role) > 0;
    (*each)->role = is_pure ? Role::output : Role::in_place;
    (*each)->is_unlisted = true;
  }
}

bool holds_index(const std::vector<int64_t>& indexes, int64_t slot, int64_t slots) {
  return std::ranges::count(indexes, slot) + std::ranges::count(indexes, slot - slots) > 0;
}

}  // namespace

void assign_roles(std::vector<Parameter>& parameters, std::string_view function,
                  const std::vector<int64_t>& output_slots,
                  const std::vector<int64_t>& in_place_slots) {
  std::vector<Parameter*> tensors;
  for (Parameter& parameter : parameters) {
    if (parameter.holds_tensors()) tensors.push_back(&parameter);
  }
  const int64_t slots = std::ssize(tensors);
  bool has_output = false;
  for (int64_t slot = 0; slot < slots; ++slot) {
    Parameter& tensor = *tensors[slot];
    const bool is_ref = tensor.name.ends_with("Ref") || tensor.name.ends_with("RefOptional");
    const bool is_output = output_slots.empty()
                               ? is_named_as_output(tensor.name, function, slot + 1 == slots)
                               : holds_index(output_slots, slot, slots);
    if (is_output) tensor.role = Role::output;
    if (is_ref || holds_index(in_place_slots, slot, slots)) tensor.role = Role::in_place;
    has_output = has_output || tensor.role != Role::input;
  }
  if (!has_output && output_slots.empty() && slots > 0) tensors.back()->role = Role::output;
  add_unlisted_outputs(tensors, !output_slots.empty());
}

}  // namespace opgate
