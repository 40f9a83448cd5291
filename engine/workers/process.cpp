#include "engine/workers/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <string_view>
#include <thread>

#include "core/errors.h"
#include "core/stopwatch.h"

namespace opgate {
namespace {

std::vector<std::string> merged_environment(const Process::Environment& overrides) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!overrides.contains(std::string(text.substr(0, text.find('=')))))
      entries.emplace_back(text);
  }
  for (const auto& [name, value] : overrides) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

constexpr const char* kMarkVariable = "OPGATE_PROCESS_MARK";

// A descendant may have left the process group, as a daemon does, but it keeps its environment.
void kill_marked(const std::string& mark) {
  const std::string entry = fmt::format("{}={}", kMarkVariable, mark);
  // One may start another meanwhile.
  constexpr int kMostRounds = 8;
  std::set<pid_t> killed{getpid()};
  for (std::size_t round = 0, before = 0; round < kMostRounds && before < killed.size(); ++round) {
    before = killed.size();
    std::error_code ignored;
    for (std::filesystem::directory_iterator each("/proc", ignored), end; each != end;
         each.increment(ignored)) {
      const auto id = static_cast<pid_t>(std::strtol(each->path().filename().c_str(), nullptr, 10));
      if (id <= 0) continue;
      std::ifstream environment(each->path() / "environ");
      for (std::string line; std::getline(environment, line, '\0');) {
        if (line == entry && killed.insert(id).second) kill(id, SIGKILL);
      }
    }
  }
}

std::string signal_name(int signal) {
  const std::map<int, const char*> names{{SIGABRT, "ABRT"}, {SIGBUS, "BUS"},   {SIGFPE, "FPE"},
                                         {SIGILL, "ILL"},   {SIGKILL, "KILL"}, {SIGSEGV, "SEGV"},
                                         {SIGTERM, "TERM"}, {SIGTRAP, "TRAP"}};
  return names.contains(signal) ? names.at(signal) : std::to_string(signal);
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (std::string& text : texts) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Process::Process(std::vector<std::string> command, const Environment& environment) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw UsageError("cannot open a channel to a worker: {}", std::strerror(errno));
  }
  channel_ = std::make_unique<Channel>(ends[0]);
  // dup2 clears close-on-exec only if the number changes, so this end is moved out of the way.
  const Channel theirs(fcntl(ends[1], F_DUPFD_CLOEXEC, kWorkerChannel + 1));
  close(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.descriptor(), kWorkerChannel);
  // Otherwise the first file that it opens would get what is written there by mistake.
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO + 1, "/dev/null", O_RDWR, 0);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::random_device random;
  Environment marked = environment;
  marked[kMarkVariable] = mark_ = fmt::format("{:08x}{:08x}", random(), random());
  std::vector<std::string> entries = merged_environment(marked);
  const int error = posix_spawnp(&id_, command.front().c_str(), &actions, &attributes,
                                 pointers_to(command).data(), pointers_to(entries).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw UsageError("cannot start {}: {}", command.front(), std::strerror(error));
}

bool Process::has_ended() const {
  // Not reaped yet, so that the group's number stays ours until it has been killed.
  siginfo_t details{};
  return status_ || waitid(P_PID, id_, &details, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         details.si_pid != 0;
}

int Process::stop(double patience_seconds) {
  if (status_) return *status_;
  channel_->finish();
  for (const Stopwatch watch; !has_ended() && watch.seconds() < patience_seconds;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  kill(-id_, SIGKILL);
  int status = 0;
  while (waitpid(id_, &status, 0) < 0 && errno == EINTR) {
  }
  status_ = status;
  kill_marked(mark_);
  return status;
}

void end_with_parent() {
  const char* mark = std::getenv(kMarkVariable);
  const int channel = fcntl(kWorkerChannel, F_DUPFD_CLOEXEC, kWorkerChannel + 1);
  if (mark == nullptr || channel < 0) return;
  std::thread([channel, own = std::string(mark)] {
    // It hangs up only when the parent's end is closed.
    pollfd watched{channel, 0, 0};
    while (poll(&watched, 1, -1) < 0) {
    }
    if ((watched.revents & POLLNVAL) != 0) return;
    kill_marked(own);
    kill(0, SIGKILL);
  }).detach();
}

Process::Environment thread_budget(int threads) {
  const std::string count = std::to_string(threads);
  // An idle OpenMP team would otherwise spin on the cores that the golden needs next.
  return {{"OPGATE_NUM_THREADS", count},
          {"OMP_NUM_THREADS", count},
          {"MKL_NUM_THREADS", count},
          {"OMP_WAIT_POLICY", "PASSIVE"}};
}

std::string describe_end(int wait_status) {
  if (WIFSIGNALED(wait_status))
    return fmt::format("was killed by signal {} (SIG{}, {})", WTERMSIG(wait_status),
                       signal_name(WTERMSIG(wait_status)), strsignal(WTERMSIG(wait_status)));
  return fmt::format("exited with status {}", WEXITSTATUS(wait_status));
}

}  // namespace opgate
