#include "replay/stored_data.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "engine/cases/criteria.h"
#include "engine/cases/goldens.h"
#include "formats/cases/case_cells.h"
#include "formats/cases/dtype_names.h"
#include "formats/tensors/manifest.h"
#include "formats/tensors/names.h"
#include "replay/bounds.h"

namespace opgate {
namespace {

namespace fs = std::filesystem;

// A golden may be kept wider than its output.
std::vector<DType> golden_dtypes(DType dtype) {
  std::vector<DType> dtypes{dtype};
  for (const DType wider : {DType::float32, DType::float64, DType::int32, DType::int64,
                            DType::complex64, DType::complex128}) {
    if (is_float(wider) == is_float(dtype) && is_complex(wider) == is_complex(dtype) &&
        element_bytes(wider) > element_bytes(dtype))
      dtypes.push_back(wider);
  }
  return dtypes;
}

// The files of one case, in the format that comes first. Throws UsageError.
class CaseFolder {
 public:
  explicit CaseFolder(fs::path folder) : folder_(std::move(folder)) {
    for (const auto& entry : fs::directory_iterator(folder_)) {
      const std::string name = entry.path().filename();
      // Debug dumps, and what a desktop leaves.
      if (name.starts_with("output_") || name.starts_with("tiling_data") ||
          name.starts_with("xpu_") || name.starts_with('.'))
        continue;
      const auto parsed = DataName::parse(name);
      if (!parsed ||
          (parsed->role != "input" && parsed->role != "scalar" && parsed->role != "golden"))
        throw UsageError("{}: replay data has no such file; a name is as in input_0_float32.bin",
                         entry.path().string());
      names_.insert(name);
      files_.emplace(name, *parsed);
    }
    DumpFormat format = DumpFormat::pt;
    for (const auto& file : files_) format = std::min(format, file.second.format);
    std::erase_if(files_, [&](const auto& file) { return file.second.format != format; });
  }

  const std::set<std::string>& names() const { return names_; }

  // Nothing if there is no such file, or only the mark of an absent tensor.
  std::optional<StoredFile> take(std::string_view role, std::size_t index,
                                 const std::vector<DType>& dtypes, const Dims& shape) {
    const auto found = std::ranges::find_if(files_, [&](const auto& file) {
      return file.second.role == role && file.second.index == index;
    });
    if (found == files_.end()) return {};
    const auto [name, parsed] = *found;
    files_.erase(found);
    if (parsed.dtype == "none") return {};
    const std::string file = folder_ / name;
    const auto dtype = dtype_named(parsed.dtype);
    if (dtypes.empty()) throw UsageError("{}: the case has None in this place", file);
    if (!dtype || std::ranges::count(dtypes, *dtype) == 0 || parsed.shape.value_or(shape) != shape)
      throw UsageError("{}: the case needs {} {} in this place", file, fmt::join(dtypes, " or "),
                       tuple_text(shape));
    return {{file, {*dtype}}};
  }

  std::set<std::size_t> absent_goldens() const {
    std::set<std::size_t> indexes;
    for (const auto& file : files_) {
      if (file.second.role == "golden" && file.second.dtype == "none")
        indexes.insert(file.second.index);
    }
    return indexes;
  }

  // For outputs that only a worker will know.
  std::map<std::size_t, StoredFile> take_all_goldens() {
    std::map<std::size_t, StoredFile> goldens;
    std::erase_if(files_, [&](const auto& file) {
      const auto dtype = dtype_named(file.second.dtype);
      if (file.second.role != "golden") return false;
      if (dtype) goldens[file.second.index] = {folder_ / file.first, {*dtype}};
      return dtype || file.second.dtype == "none";
    });
    return goldens;
  }

  StoredFile require(std::string_view role, std::size_t index, const std::string& label,
                     DType dtype, const Dims& shape) {
    if (auto file = take(role, index, {dtype}, shape)) return std::move(*file);
    throw UsageError("{}: there is no {}_{}_{} file, for {}", folder_.string(), role, index, dtype,
                     label);
  }

  void require_all_taken() const {
    if (!files_.empty())
      throw UsageError("{}: the case has no place for this file, or another file has it",
                       (folder_ / files_.begin()->first).string());
  }

 private:
  fs::path folder_;
  std::set<std::string> names_;
  std::map<std::string, DataName> files_;
};

StoredData match_files(CaseFolder& folder, const BoundCase& bound, Api api) {
  const Call& call = bound.call;
  StoredData stored;
  std::size_t index = 0;
  for (const FlatSlot& slot : input_slots(bound)) {
    if (slot.tensor) {
      const Tensor& tensor = call[*slot.tensor];
      stored.inputs[tensor.name] =
          folder.require("input", index++, tensor.label, tensor.dtype, tensor.layout.storage_shape);
    } else {
      folder.take("input", index++, {}, {});
    }
  }
  // TTK takes an output that only the header shows for an input.
  for (const Tensor& tensor : call.tensors) {
    if (tensor.is_unlisted && tensor.role == Role::output)
      folder.take("input", index++, {tensor.dtype}, tensor.layout.storage_shape);
  }
  stored.exempt = folder.absent_goldens();
  std::vector<Argument> arguments = call.arguments;
  for (const Scalar* scalar : scalars_in(arguments, api))
    stored.scalars.push_back(
        folder.require("scalar", stored.scalars.size(), "a scalar", scalar->dtype, {}));
  if (call.has_unknown_results) stored.goldens = folder.take_all_goldens();
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& tensor = call[call.outputs[i]];
    if (auto file = folder.take("golden", i, golden_dtypes(tensor.dtype), tensor.layout.shape))
      stored.goldens[i] = std::move(*file);
  }
  folder.require_all_taken();
  return stored;
}

// The column may have an entry for every slot, for all but the outputs, or for the present inputs.
std::vector<FlatSlot> slots_for(const BoundCase& bound, std::size_t entries) {
  if (entries == bound.slots.size()) return bound.slots;
  std::vector<FlatSlot> slots = input_slots(bound);
  if (entries != slots.size())
    std::erase_if(slots, [](const FlatSlot& slot) { return !slot.tensor; });
  if (entries != slots.size())
    throw InvalidCase(
        kReadFailure,
        "manual_tensor_binaries has {} entries; it must have one for each of the {} tensors",
        entries, bound.slots.size());
  return slots;
}

SourcePtr open_stored(const StoredFile& file, const Layout& layout) {
  return read_tensor(map_file(file.path), file.path, file.dtypes, layout);
}

bool replace_inputs(Call& call, const StoredData& stored, Api api) {
  for (Tensor& tensor : call.tensors) {
    if (stored.inputs.contains(tensor.name) && tensor.role != Role::output)
      tensor.data = open_stored(stored.inputs.at(tensor.name), tensor.layout);
  }
  const std::vector<Scalar*> scalars = scalars_in(call.arguments, api);
  for (std::size_t i = 0; i < stored.scalars.size(); ++i)
    scalars.at(i)->value =
        open_stored(stored.scalars[i], Layout::dense({}))->read_as_double({0, 1}).front();
  return !stored.inputs.empty();
}

// Gives a case that has no golden of its own what a direct run would have had.
std::vector<Reference::Output> apply_bounds(BoundCase& bound, const std::string& file,
                                            const Case& test, const CaseSettings& settings) {
  Bounds bounds = Bounds::read(file);
  Call& call = bound.call;
  if (bounds.outputs.size() != call.outputs.size())
    throw UsageError("{}: it is for {} outputs, and the call has {}", file, bounds.outputs.size(),
                     call.outputs.size());
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Reference::Output& output = bounds.outputs[i];
    Tensor& tensor = call[call.outputs[i]];
    if (tensor.returned) {
      tensor.dtype = output.dtype;
      tensor.layout = Layout::dense(output.shape);
      tensor.data = make_poison_source(output.dtype);
      for (const DType dtype : output.other_dtypes) bound.other_dtypes[call.outputs[i]][dtype] = {};
    }
    if (!output.magnitudes.empty() &&
        std::ssize(output.magnitudes) != as_parts(tensor).layout.elements())
      throw UsageError("{}: it does not fit {}", file, tensor.label);
  }
  const bool has_plugin = bound.hooks->has_plugin;
  if (bounds.needs_plugin && !has_plugin && !settings.standard_given)
    throw UsageError(
        "{}: the case was prepared with a plugin that judges by code of its own; name it with "
        "--plugin, or a standard with --compare",
        file);
  bound.deterministic |= bounds.is_repeatable;
  set_criteria(test, settings, has_plugin ? bound.hooks->rules : bounds.rules, bound);
  return std::move(bounds.outputs);
}

void attach_stored_goldens(BoundCase& bound, const Case& test, const CaseSettings& settings) {
  const StoredData& stored = test.stored;
  if (bound.call.has_unknown_results) return;
  std::vector<Reference::Output> scales;
  if (!bound.make_golden && !stored.bounds.empty())
    scales = apply_bounds(bound, stored.bounds, test, settings);
  for (const auto& [index, file] : stored.goldens) {
    if (index >= bound.call.outputs.size())
      throw UsageError("{}: the case has only {} outputs", file.path, bound.call.outputs.size());
    const TensorId id = bound.call.outputs[index];
    const std::vector<DType> dtypes = golden_dtypes(bound.call[id].dtype);
    const bool is_named =
        file.dtypes.size() == 1 && std::ranges::count(dtypes, file.dtypes.front()) > 0;
    bound.stored_goldens[id] = open_stored({file.path, is_named ? file.dtypes : dtypes},
                                           Layout::dense(bound.call[id].layout.shape));
  }
  fall_back_on_stored(bound, stored.exempt, std::move(scales));
}

}  // namespace

std::vector<FlatSlot> input_slots(const BoundCase& bound) {
  std::vector<FlatSlot> slots = bound.slots;
  std::erase_if(slots, [](const FlatSlot& slot) { return slot.is_output; });
  return slots;
}

std::vector<Scalar*> scalars_in(std::vector<Argument>& arguments, Api api) {
  std::vector<Scalar*> scalars;
  if (api != Api::aclnn) return scalars;
  for (Argument& argument : arguments) {
    for (Scalar& scalar : scalars_of(argument.value)) scalars.push_back(&scalar);
  }
  return scalars;
}

Manifest::Description with_call(Manifest::Description description, const BoundCase& bound) {
  description["api_name"] = bound.call.function;
  std::string& outputs = description["output_tensor_indexes"];
  for (const TensorId id : bound.call.outputs) {
    if (bound.call[id].is_unlisted) continue;
    if (!bound.call[id].returned || !bound.hooks->has_open_results)
      outputs += (outputs.empty() ? "" : ", ") + bound.call[id].name;
  }
  return description;
}

FoundData find_replay_data(const std::vector<fs::path>& roots, const std::string& case_name,
                           const Manifest::Description& description, const BoundCase& bound,
                           Api api, int threads) try {
  const std::string name = folder_name(case_name);
  for (const fs::path& root : roots) {
    const fs::path path = root / name;
    const auto manifest = Manifest::read(path);
    if (!manifest && !fs::exists(path)) continue;
    if (!fs::is_directory(path))
      throw UsageError("{}: the case's folder is missing", path.string());
    CaseFolder folder(path);
    if (!manifest) return {match_files(folder, bound, api)};
    manifest->require_same_case(with_call(description, bound), path);
    manifest->require_same_files(path, folder.names(), threads);
    FoundData found{match_files(folder, bound, api), manifest->seed};
    if (manifest->bounds) found.files.bounds = Manifest::bounds_for(path);
    return found;
  }
  throw UsageError("no folder of --manual-data-dirs holds {}", name);
} catch (const std::runtime_error& error) {
  throw InvalidCase(kReadFailure, "{}", error.what());
}

StoredData match_named_files(const std::vector<std::string>& inputs,
                             const std::vector<std::string>& goldens, const BoundCase& bound) {
  const Call& call = bound.call;
  StoredData stored;
  if (std::ranges::count(inputs, "") < std::ssize(inputs)) {
    auto file = inputs.begin();
    for (const FlatSlot& slot : slots_for(bound, inputs.size())) {
      const std::string& path = *file++;
      if (!slot.tensor || slot.is_output) continue;
      const Tensor& tensor = call[*slot.tensor];
      if (path.empty())
        throw InvalidCase(kReadFailure,
                          "manual_tensor_binaries has None for {}; every input needs a file",
                          tensor.label);
      stored.inputs[tensor.name] = {path, {tensor.dtype}};
    }
  }
  if (goldens.size() > call.outputs.size())
    throw InvalidCase(kReadFailure,
                      "manual_golden_binaries has {} entries; the case has {} outputs",
                      goldens.size(), call.outputs.size());
  for (std::size_t i = 0; i < goldens.size(); ++i) {
    const Tensor& tensor = call[call.outputs[i]];
    if (!goldens[i].empty()) stored.goldens[i] = {goldens[i], golden_dtypes(tensor.dtype)};
  }
  return stored;
}

BoundCase bind_stored(const Case& test, const Registry& registry,
                      const CaseSettings& settings) try {
  BoundCase bound = bind_case(test, registry, settings, [&](BoundCase& each) {
    return replace_inputs(each.call, test.stored, settings.api);
  });
  attach_stored_goldens(bound, test, settings);
  return bound;
} catch (const UsageError& error) {
  throw InvalidCase(kReadFailure, "{}", error.what());
}

}  // namespace opgate
