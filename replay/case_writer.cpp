#include "replay/case_writer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <utility>

#include "core/parallel.h"
#include "engine/cases/reference.h"
#include "engine/run/transfer.h"
#include "replay/stored_data.h"

namespace opgate {
namespace {

constexpr int64_t kRestPiece = 1 << 16;

DType promoted(DType dtype) {
  if (!is_float(dtype)) return dtype;
  if (is_complex(dtype)) return dtype == DType::complex32 ? DType::complex64 : DType::complex128;
  return element_bytes(dtype) <= 2 ? DType::float32 : DType::float64;
}

// An inexact value gets an odd last bit, so that rounding it again to 16 bits gives what one
// rounding would.
float round_to_odd(double value) {
  const auto nearest = static_cast<float>(round_to(DType::float32, value));
  if (nearest == value || std::isnan(value)) return nearest;
  const uint32_t toward_zero =
      std::bit_cast<uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(value) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1);
}

void write_values(const TensorWriter& writer, int64_t first, std::span<const double> values) {
  const DType dtype = part_of(writer.dtype());
  const int64_t offset = first * element_bytes(dtype);
  if (dtype == DType::float64) {
    writer.write(offset, std::as_bytes(values));
  } else if (dtype == DType::float32) {
    std::vector<float> narrow(values.size());
    std::ranges::transform(values, narrow.begin(), round_to_odd);
    writer.write(offset, std::as_bytes(std::span(narrow)));
  } else {
    std::vector<std::byte> bytes(values.size() * element_bytes(dtype));
    for (int64_t i = 0; i < std::ssize(values); ++i)
      store_element(dtype, bytes.data(), i, values[i]);
    writer.write(offset, bytes);
  }
}

// One thread's golden, and what it has written.
class GoldenFiles final : public GoldenSink {
 public:
  using Writers = std::map<TensorId, std::unique_ptr<TensorWriter>>;

  GoldenFiles(const BoundCase& bound, const Writers& writers)
      : golden(bound.make_golden(bound.call)), writers_(writers) {}

  void emit(const GoldenRegion& region) override {
    const TensorWriter& writer = *writers_.at(region.tensor);
    if (region.exact.empty()) {
      write_values(writer, region.first, region.values);
    } else {
      writer.write(region.first * element_bytes(writer.dtype()), std::as_bytes(region.exact));
    }
    if (region.condition == Condition::exempt) exempt.insert(region.tensor);
    covered[region.tensor].push_back({region.first, std::ssize(region.values)});
  }

  std::unique_ptr<Golden> golden;
  std::map<TensorId, std::vector<Interval>> covered;
  std::set<TensorId> exempt;

 private:
  const Writers& writers_;
};

}  // namespace

CaseWriter::CaseWriter(const BoundCase& bound, std::filesystem::path folder, DumpFormat format,
                       Purpose purpose, int threads)
    : bound_(bound),
      folder_(std::move(folder)),
      format_(format),
      purpose_(purpose),
      threads_(threads) {
  make_folder(folder_);
}

std::unique_ptr<TensorWriter> CaseWriter::open(const std::string& role, std::size_t index,
                                               DType dtype, const Dims& shape) const {
  DataName name{
      .role = role, .index = index, .dtype = std::string(info(dtype).name), .format = format_};
  if (role == "golden" && format_ == DumpFormat::bin && purpose_ == Purpose::replay)
    name.shape = shape;
  return std::make_unique<TensorWriter>(folder_ / name.text(), format_, dtype, shape);
}

void CaseWriter::write_tensor(const std::string& role, std::size_t index,
                              const Tensor& tensor) const {
  const auto writer = open(role, index, tensor.dtype, tensor.layout.storage_shape);
  write_storage(tensor, threads_, [&](int64_t offset, std::span<const std::byte> bytes) {
    writer->write(offset, bytes);
  });
  writer->commit();
}

// An earlier dump in another format, or of other dtypes, must not pass for a part of this one.
void CaseWriter::remove_older(const std::string& role) const {
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const auto name = DataName::parse(entry.path().filename().string());
    if (name && name->role == role) std::filesystem::remove(entry);
  }
}

void CaseWriter::mark_absent(const std::string& role, std::size_t index) const {
  const DataName name{.role = role, .index = index, .dtype = "none", .format = format_};
  write_file(folder_ / name.text(), "");
}

void CaseWriter::write_inputs(Api api) const {
  remove_older("input");
  remove_older("scalar");
  const std::vector<FlatSlot> slots = input_slots(bound_);
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (const auto id = slots[i].tensor) {
      write_tensor("input", i, bound_.call[*id]);
    } else if (purpose_ == Purpose::replay) {
      mark_absent("input", i);
    }
  }
  static const Dims one_element{1};
  std::size_t index = 0;
  std::vector<Argument> arguments = bound_.call.arguments;
  for (const Scalar* each : scalars_in(arguments, api)) {
    const Scalar& scalar = *each;
    const auto writer = open("scalar", index++, scalar.dtype, one_element);
    std::vector<std::byte> bytes(element_bytes(scalar.dtype));
    store_element(scalar.dtype, bytes.data(), 0, scalar.value);
    writer->write(0, bytes);
    writer->commit();
  }
}

void CaseWriter::write_goldens() const {
  remove_older("golden");
  const Call& call = bound_.call;
  if (call.outputs.empty() || !bound_.has_golden || !bound_.make_golden) return;
  GoldenFiles::Writers writers;
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& tensor = call[call.outputs[i]];
    writers[call.outputs[i]] = open("golden", i, promoted(tensor.dtype), tensor.layout.shape);
  }
  const int threads = threads_for(call.bytes(), threads_);
  std::vector<std::unique_ptr<GoldenFiles>> sinks(threads);
  std::ranges::generate(sinks, [&] { return std::make_unique<GoldenFiles>(bound_, writers); });
  parallel_for(sinks.front()->golden->tile_count(), threads, [&](int thread, int64_t tile) {
    sinks[thread]->golden->compute(tile, *sinks[thread]);
  });

  // What the golden leaves out stays as it was.
  for (const auto& entry : writers) {
    const Tensor tensor = as_parts(call[entry.first]);
    if (std::ranges::any_of(sinks,
                            [&](const auto& sink) { return sink->exempt.contains(entry.first); })) {
      mark_absent("golden", std::ranges::find(call.outputs, entry.first) - call.outputs.begin());
      continue;
    }
    std::vector<Interval> covered;
    for (const auto& sink : sinks)
      std::ranges::copy(sink->covered[entry.first], std::back_inserter(covered));
    const auto rest =
        in_pieces(complement(std::move(covered), tensor.layout.elements()), kRestPiece);
    parallel_for(std::ssize(rest), threads, [&](int /*thread*/, int64_t item) {
      write_values(*entry.second, rest[item].first, tensor.data->read_as_double(rest[item]));
    });
    entry.second->commit();
  }
}

void CaseWriter::write_outputs(Path& path, const std::string& role) const {
  remove_older(role);
  std::size_t index = 0;
  for (const TensorId id : bound_.call.outputs) {
    const Placement placement = path.placement(id);
    write_tensor(role, index++,
                 {.dtype = placement.dtype,
                  .layout = Layout::dense(placement.layout.shape),
                  .data = download(path, id, placement),
                  .watched = bound_.call[id].watched});
  }
}

}  // namespace opgate
