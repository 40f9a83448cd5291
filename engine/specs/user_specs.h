// Makes specs from headers, from the signatures of torch callables, and from plugins.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>

#include "engine/cases/hooks.h"
#include "formats/cases/header.h"
#include "paths/python/settings.h"

namespace opgate {

// Whether Python is needed to read the case.
bool needs_python(const CaseRow& row, const Registry& registry, Api api,
                  const UserSettings& settings);

class UserSpecs final : public SpecSource {
 public:
  // Hooks run only where Python is in this process, since they work on its memory.
  UserSpecs(Api api, const UserSettings& settings, PythonCall python, bool runs_hooks);

  const OpSpec* find(const CaseRow& row, const Case& parsed, const OpSpec* built_in) const override;
  // Lets a plugin's describe hook give the shapes and dtypes that the row lacks. Says whether it
  // did.
  bool complete(CaseRow& row) const;
  // A line for each API that no plugin serves, if there are plugins.
  std::vector<std::string> remarks_on(const std::set<std::string>& api_names) const;

 private:
  std::unique_ptr<OpSpec> make(const std::string& form_text, const Case& parsed,
                               const OpSpec* built_in) const;

  Api api_;
  bool has_plugins_;
  PythonCall python_;
  bool runs_hooks_;
  mutable std::mutex mutex_;
  mutable Headers headers_;
  // By the form of the call: all of a case but its shapes, dtypes and data. Null for an unknown
  // one.
  mutable std::map<std::string, std::unique_ptr<OpSpec>> specs_;
};

}  // namespace opgate
