// The module opgate_engine, which opgate/native/binding.py loads.
#pragma once

#include <boost/preprocessor/seq/for_each.hpp>
#include <boost/preprocessor/stringize.hpp>
#include <boost/preprocessor/variadic/to_seq.hpp>

#include "python/native/casters.h"

namespace opgate {

// A struct that Python makes by keyword. A field that is left out keeps its default.
template <class Record>
nb::class_<Record> bind_record(nb::module_& module, const char* name) {
  return nb::class_<Record>(module, name)
      .def(
          "__init__",
          [](nb::pointer_and_handle<Record> self, const nb::kwargs& fields) {
            new (self.p) Record{};
            nb::inst_mark_ready(self.h);
            for (const auto [field, value] : fields) nb::setattr(self.h, field, value);
          },
          nb::sig("def __init__(self, **fields: object) -> None"));
}

#define OPGATE_FIELD(unused, Record, field) \
  .def_rw(BOOST_PP_STRINGIZE(field), &Record::field, nb::for_setter(nb::arg("value").none()))
#define OPGATE_RECORD(module, Record, ...) \
  bind_record<Record>(module, #Record)     \
      BOOST_PP_SEQ_FOR_EACH(OPGATE_FIELD, Record, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))

// The methods are bound so that the stub has them, and mypy checks each override.
#define OPGATE_METHOD(unused, Class, method) .def(BOOST_PP_STRINGIZE(method), &Class::method)
#define OPGATE_INTERFACE(module, Class, ...)   \
  nb::class_<Class, Py##Class>(module, #Class) \
      .def(nb::init<>())                       \
          BOOST_PP_SEQ_FOR_EACH(OPGATE_METHOD, Class, BOOST_PP_VARIADIC_TO_SEQ(__VA_ARGS__))

using ReleasesGil = nb::call_guard<nb::gil_scoped_release>;

void bind_records(nb::module_& module);
// The registry outlives the module.
void bind_worker(nb::module_& module, const Registry& registry);
void bind_operators(nb::module_& module, const Registry& registry);
void bind_builder(nb::module_& module, const Registry& registry);
void bind_ensemble(nb::module_& module);
void bind_verification(nb::module_& module);

}  // namespace opgate
