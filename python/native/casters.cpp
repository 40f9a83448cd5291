#include "python/native/casters.h"

#include <bit>

namespace opgate {

// Neither side's text need be valid UTF-8.
std::string text_in(nb::handle text) {
  const auto bytes =
      nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "replace"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

nb::object to_object(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

Literal literal_in(nb::handle value) {
  if (value.is_none()) return {};
  if (nb::isinstance<nb::bool_>(value)) return nb::cast<bool>(value);
  if (nb::isinstance<nb::str>(value)) return text_in(value);
  if (int64_t whole = 0; nb::isinstance<nb::int_>(value) && nb::try_cast(value, whole))
    return whole;
  if (nb::isinstance<nb::dict>(value)) {
    Literal::Dict dict;
    for (const auto [key, each] : nb::borrow<nb::dict>(value)) {
      dict.keys.push_back(text_in(nb::str(key)));
      dict.values.push_back(literal_in(each));
    }
    return dict;
  }
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value))
    return nb::cast<double>(value);
  Literal::Tuple items;
  for (const nb::handle each : value) items.push_back(literal_in(each));
  return items;
}

nb::object to_object(const Literal& literal) {
  return std::visit(Overloaded{[](std::monostate) { return nb::none(); },
                               [&](const Literal::Tuple& items) -> nb::object {
                                 const nb::object list = nb::cast(items);
                                 return literal.is_list ? list : nb::tuple(list);
                               },
                               [](const Literal::Dict& dict) -> nb::object {
                                 nb::dict made;
                                 for (std::size_t i = 0; i < dict.keys.size(); ++i)
                                   made[to_object(dict.keys[i])] = to_object(dict.values[i]);
                                 return made;
                               },
                               [](const auto& plain) { return nb::cast(plain); }},
                    literal.value);
}

HostTensor tensor_in(nb::handle tensor) {
  const nb::object copy =
      nb::cast<bool>(tensor.attr("is_cpu")) ? nb::borrow(tensor) : tensor.attr("cpu")();
  const std::string dtype = text_in(copy.attr("dtype").attr("__str__")());
  const auto release = [](PyObject* object) {
    const nb::gil_scoped_acquire gil;
    nb::handle(object).dec_ref();
  };
  return {std::bit_cast<void*>(nb::cast<std::uintptr_t>(copy.attr("data_ptr")())),
          dtype.substr(dtype.find('.') + 1),
          nb::cast<Dims>(copy.attr("shape")),
          nb::cast<Dims>(copy.attr("stride")()),
          {copy.inc_ref().ptr(), release}};
}

nb::object to_object(const HostTensor& tensor) {
  return nb::borrow(nb::handle(static_cast<const PyObject*>(tensor.owner.get())));
}

std::span<std::byte> memory_of(nb::handle tensor) {
  // Each step of an ensemble's run comes here, and a new name would be hashed and searched for.
  static const nb::handle is_cpu = PyUnicode_InternFromString("is_cpu");
  static const nb::handle data_ptr = PyUnicode_InternFromString("data_ptr");
  static const nb::handle nbytes = PyUnicode_InternFromString("nbytes");
  if (!nb::cast<bool>(tensor.attr(is_cpu))) throw nb::cast_error();
  return {std::bit_cast<std::byte*>(nb::cast<std::uintptr_t>(tensor.attr(data_ptr)())),
          nb::cast<std::size_t>(tensor.attr(nbytes))};
}

}  // namespace opgate
