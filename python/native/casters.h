// How the engine's values look in Python. Every file of the binding includes this first.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <span>

#include "paths/python/arguments.h"

namespace nb = nanobind;

namespace opgate {

// These throw where Python raises, or the object is of another type.
std::string text_in(nb::handle text);
nb::object to_object(const std::string& text);
Literal literal_in(nb::handle value);
nb::object to_object(const Literal& literal);
HostTensor tensor_in(nb::handle tensor);
nb::object to_object(const HostTensor& tensor);
// Of a dense tensor on the CPU.
std::span<std::byte> memory_of(nb::handle tensor);

inline constexpr std::array kRoleNames{"input", "in_place", "output"};
// Python tells no other kinds apart.
inline constexpr std::array kKindNames{"tensor", "tensors", "value"};

template <class Enum, std::size_t kCount>
Enum named(const std::array<const char*, kCount>& names, nb::handle name) {
  const auto place = std::ranges::find(names, text_in(name));
  if (place == names.end()) throw nb::cast_error();
  return static_cast<Enum>(place - names.begin());
}

// A specialisation has the name of the type in Python, and the two conversions.
template <class Value>
struct InPython;

template <>
struct InPython<std::string> {
  static constexpr auto kName = nb::detail::const_name("str");
  static std::string read(nb::handle text) { return text_in(text); }
  static nb::object write(const std::string& text) { return to_object(text); }
};

template <>
struct InPython<Literal> {
  static constexpr auto kName = nb::detail::const_name("typing.Any");
  static Literal read(nb::handle value) { return literal_in(value); }
  static nb::object write(const Literal& literal) { return to_object(literal); }
};

template <>
struct InPython<HostTensor> {
  static constexpr auto kName = nb::detail::const_name("torch.Tensor");
  static HostTensor read(nb::handle tensor) { return tensor_in(tensor); }
  static nb::object write(const HostTensor& tensor) { return to_object(tensor); }
};

template <class Element>
struct InPython<std::span<Element>> {
  static constexpr auto kName = nb::detail::const_name("torch.Tensor");
  static std::span<Element> read(nb::handle tensor) {
    const std::span<std::byte> bytes = memory_of(tensor);
    return {reinterpret_cast<Element*>(bytes.data()), bytes.size() / sizeof(Element)};
  }
};

template <>
struct InPython<DType> : InPython<std::string> {
  static DType read(nb::handle name) { return known_dtype(text_in(name)); }
  static nb::object write(DType dtype) { return to_object(std::string(info(dtype).name)); }
};

template <>
struct InPython<Role> : InPython<std::string> {
  static Role read(nb::handle name) { return named<Role>(kRoleNames, name); }
  static nb::object write(Role role) {
    return nb::str(kRoleNames.at(static_cast<std::size_t>(role)));
  }
};

template <>
struct InPython<Verdict> : InPython<std::string> {
  static constexpr std::array kNames{"pass", "fail", "undecided"};
  static Verdict read(nb::handle name) { return named<Verdict>(kNames, name); }
  static nb::object write(Verdict verdict) {
    return nb::str(kNames.at(static_cast<std::size_t>(verdict)));
  }
};

template <>
struct InPython<Standard> : InPython<std::string> {
  static Standard read(nb::handle name) { return named<Standard>(kStandardNames, name); }
  static nb::object write(Standard standard) { return nb::str(name_of(standard)); }
};

template <>
struct InPython<Kind> : InPython<std::string> {
  static Kind read(nb::handle name) {
    const Kind kind = named<Kind>(kKindNames, name);
    return kind > Kind::tensor_list ? Kind::expression : kind;
  }
  static nb::object write(Kind kind) {
    return nb::str(kKindNames.at(std::min(static_cast<std::size_t>(kind), kKindNames.size() - 1)));
  }
};

}  // namespace opgate

namespace nanobind::detail {

template <class Converted>
struct Conversion {
  NB_TYPE_CASTER(Converted, opgate::InPython<Converted>::kName)

  bool from_python(handle source, uint8_t /*flags*/, cleanup_list* /*cleanup*/) noexcept try {
    value = opgate::InPython<Converted>::read(source);
    return true;
  } catch (const std::exception&) {
    return false;
  }

  static handle from_cpp(const Converted& source, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept try {
    return opgate::InPython<Converted>::write(source).release();
  } catch (const std::exception&) {
    return {};
  }
};

template <>
struct type_caster<std::string> : Conversion<std::string> {};
template <>
struct type_caster<opgate::Literal> : Conversion<opgate::Literal> {};
template <>
struct type_caster<opgate::HostTensor> : Conversion<opgate::HostTensor> {};
template <>
struct type_caster<opgate::DType> : Conversion<opgate::DType> {};
template <>
struct type_caster<opgate::Verdict> : Conversion<opgate::Verdict> {};
template <>
struct type_caster<opgate::Role> : Conversion<opgate::Role> {};
template <>
struct type_caster<opgate::Standard> : Conversion<opgate::Standard> {};
template <>
struct type_caster<opgate::Kind> : Conversion<opgate::Kind> {};
template <class Element>
struct type_caster<std::span<Element>> : Conversion<std::span<Element>> {};

}  // namespace nanobind::detail
