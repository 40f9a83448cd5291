#include "runner/service.h"

#include "core/library.h"
#include "engine/run/float_control.h"
#include "engine/workers/serve.h"
#include "formats/cases/header.h"
#include "paths/aclnn/aclnn_path.h"
#include "paths/host/host_path.h"
#include "paths/python/lessons.h"
#include "paths/python/python_hooks.h"
#include "paths/python/python_path.h"
#include "runner/loaded_files.h"
#include "runner/messages.h"

namespace opgate {
namespace {

class RunnerService final : public Service {
 public:
  RunnerService(const Registry& registry, WorkerSetup setup, std::shared_ptr<Python> python)
      : registry_(registry),
        setup_(std::move(setup)),
        python_(std::move(python)),
        specs_(origins()),
        path_(open_path()) {
    setup_.cases.user_specs = &specs_;
    restore_float_control_after_loading();
    if (python_ && setup_.leg == Leg::aclnn) python_->note_device(path_->device().name);
  }

  Device device() override { return path_ ? path_->device() : Device(); }

  LegResult run(const RunRequest& request, const Notify& notify) override {
    RunSettings settings = setup_.run;
    settings.note_place = [&](const std::string& place) { notify({.place = place}); };
    if (request.announces)
      settings.announce = [&](bool is_inside) { notify({.is_in_operator = is_inside}); };
    path_->keep_storage(request.kept_bytes);
    const Leg leg = setup_.leg.value_or(Leg::aclnn);
    if (request.test.learnt && is_compiled(leg))
      return {.outcome = Outcome::skip,
              .word = kNotCompiled,
              .reason = "a learnt probe is not compiled"};
    return with_loaded_files(
        runs_graph() ? graph::run_graph({setup_.graph, setup_.cases, settings, setup_.path,
                                         request.test.provider.path, is_compiled(leg)},
                                        registry_, *path_, python_.get())
                     : run_job(request.test, registry_, setup_.cases, settings, *path_,
                               FileStore(setup_.dump, leg)));
  }

  Message answer(const Message& question) override {
    return encode(respond(decode<Query>(question)));
  }

 private:
  bool runs_graph() const { return !setup_.graph.file.empty(); }

  UserSpecs::Origins origins() const {
    UserSpecs::Origins origins = origins_of(setup_.cases.api, setup_.user, python_.get());
    if (python_) origins.connect = hooks_in(*python_);
    return origins;
  }

  std::unique_ptr<Path> open_path() const {
    if (!setup_.leg) return nullptr;
    if (setup_.leg == Leg::aclnn) return make_aclnn_path(setup_.path);
    // A graph's calls are checked one by one, and mostly only the whole is compiled.
    if (python_)
      return make_python_path(python_->launcher(is_compiled(*setup_.leg) && !runs_graph()),
                              setup_.path);
    const Library module(library_directory() / kEagerPathModule);
    return std::unique_ptr<Path>(module.require<EagerPathEntry>(kEagerPathEntry)(setup_.path));
  }

  Response respond(const Query& query) try {
    return std::visit(
        Overloaded{
            [&](const CallPattern& pattern) -> Response { return python_->describe(pattern); },
            [&](const ConstraintQuery& each) -> Response {
              return python_->holds(each.api_name, each.rule, each.sizes);
            },
            [&](const CompletionQuery& each) -> Response {
              return python_->complete(each.api_name, each.columns);
            },
            [&](const RemarksQuery& each) -> Response { return python_->remarks(each.api_names); },
            [&](const LessonQuery& each) -> Response {
              return std::make_shared<const Message>(
                  encode(learn_from(each.example, registry_, setup_.cases, specs_, *python_)));
            },
            [&](const WriteRequest& request) -> Response {
              LegResult result =
                  write_case_data(request, registry_, setup_.cases, setup_.run.threads);
              return request.description ? with_loaded_files(result) : result;
            }},
        query);
  } catch (const InvalidCase& error) {
    return QueryFailure{error.word(), error.what()};
  } catch (const std::exception& error) {
    return QueryFailure{.text = error.what()};
  }

  // Without those that the worker has generated itself.
  LegResult with_loaded_files(LegResult result) {
    std::vector<std::string> files = loaded_code();
    if (python_) std::ranges::move(python_->files_read(), std::back_inserter(files));
    std::erase_if(files, [&](const std::string& file) {
      return !setup_.scratch.empty() && file.starts_with(setup_.scratch);
    });
    result.loaded = loaded_.news(files);
    return result;
  }

  const Registry& registry_;
  WorkerSetup setup_;
  std::shared_ptr<Python> python_;
  UserSpecs specs_;
  std::unique_ptr<Path> path_;
  LoadedFiles loaded_;
};

}  // namespace

UserSpecs::Origins origins_of(Api api, const UserSettings& user, Describer* python) {
  return {.api = api,
          .declaration_of = std::bind_front(&Headers::find, Headers(user.headers)),
          .has_plugins = !user.plugins.empty(),
          .python = python};
}

int serve_runner(
    const Registry& registry,
    const std::function<std::shared_ptr<Python>(const PythonSettings&)>& start_python) noexcept {
  return serve([&](const Start& start) {
    auto setup = decode<WorkerSetup>(start.setup);
    setup.path.device = start.device;
    const auto python = start_python
                            ? start_python({setup.user, setup.path, setup.cases.api == Api::aclnn,
                                            setup.leg == Leg::compiled_dynamic, setup.scratch})
                            : nullptr;
    return std::make_unique<RunnerService>(registry, std::move(setup), python);
  });
}

}  // namespace opgate
