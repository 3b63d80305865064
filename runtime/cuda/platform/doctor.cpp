#include "runtime/cuda/platform/doctor.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "graph/error.h"
#include "graph/log.h"
#include "runtime/cuda/platform/child_process.h"
#include "runtime/cuda/platform/installation.h"
#include "runtime/cuda/platform/self_check.h"
#include "runtime/cuda/platform/shared_library.h"

namespace graphrun::cuda {
namespace {

using Findings = nlohmann::ordered_json;

// Compiling a library's PTX for a newer GPU can take minutes.
constexpr std::chrono::seconds kDoctorLimit{600};

std::string dump_findings(const Findings& findings, int indent) {
  return findings.dump(indent, ' ', /*ensure_ascii=*/false, Findings::error_handler_t::replace);
}

Findings text_or_null(const std::string& text) { return text.empty() ? Findings() : Findings(text); }

Findings problem_entry(const Diagnosis& diagnosis) {
  return {{"cause", diagnosis.cause}, {"remedy", diagnosis.remedy}};
}

Findings driver_entry(const DriverFacts& driver) {
  std::string error = driver.load_error;
  if (error.empty() && driver.status != CUDA_SUCCESS) error = describe(driver.status);
  return {{"path", driver.path},
          {"release", text_or_null(driver.release())},
          {"cuda", text_or_null(driver.cuda == Version{} ? "" : to_string(driver.cuda))},
          {"error", text_or_null(error)}};
}

Findings library_entries(const std::vector<Candidate>& candidates) {
  Findings entries = Findings::array();
  for (const Candidate& candidate : candidates) {
    entries.push_back(
        {{"name", to_string(candidate.file.kind)},
         {"version", candidate.version.empty() ? std::to_string(candidate.file.major) : candidate.version},
         {"path", candidate.file.path},
         {"origin", to_string(candidate.file.origin)},
         {"chosen", candidate.chosen},
         {"reason", text_or_null(candidate.chosen ? "" : candidate.objection.value_or("not tried"))}});
  }
  return entries;
}

Findings empty_findings() {
  const Findings none = Findings::array();
  return {{"usable", false}, {"problems", none}, {"driver", nullptr}, {"other_drivers", none},
          {"gpus", none},    {"found", none},    {"searched", none}};
}

// Before each step that could take the process down, it publishes the findings as they should then read.
class Examination {
 public:
  Examination(SendMessage publish, StandInCheck check_stand_in)
      : publish_(std::move(publish)), check_stand_in_(std::move(check_stand_in)) {}

  void run(const std::function<Installation&()>& install) {
    publish_in_case({"the driver crashed while it started", "Install NVIDIA's driver again and reboot"});
    try {
      examine(install());
    } catch (const Error& error) {
      add_problem({error.what(), "Correct that and ask again"});
    }
    publish_(dump_findings(findings_, -1));
  }

 private:
  void publish_in_case(const Diagnosis& crash) const {
    Findings findings = findings_;
    findings["problems"].push_back(problem_entry(crash));
    publish_(dump_findings(findings, -1));
  }

  void add_problem(const Diagnosis& diagnosis) {
    Findings& problems = findings_["problems"];
    const Findings entry = problem_entry(diagnosis);
    if (std::find(problems.begin(), problems.end(), entry) == problems.end()) problems.push_back(entry);
  }

  Findings& gpu_entry() { return findings_["gpus"].back(); }

  void examine(Installation& installation) {
    for (const SearchFolder& folder : installation.folders()) {
      findings_["searched"].push_back({{"path", folder.path}, {"origin", to_string(folder.origin)}});
    }
    for (const LibraryFile& file : installation.files()) {
      if (file.kind == LibraryKind::Driver) continue;
      findings_["found"].push_back(
          {{"name", to_string(file.kind)}, {"path", file.path}, {"origin", to_string(file.origin)}});
    }
    const LoadedDriver& driver = installation.driver();
    if (!driver.facts.path.empty()) findings_["driver"] = driver_entry(driver.facts);
    for (const DriverFacts& other : driver.passed_over)
      findings_["other_drivers"].push_back(driver_entry(other));
    if (!driver.facts.works()) add_problem(*installation.open(0).failure);
    for (const GpuFacts& gpu : driver.facts.gpus) examine_gpu(installation, gpu);
  }

  void examine_gpu(Installation& installation, const GpuFacts& facts) {
    findings_["gpus"].push_back({{"ordinal", facts.ordinal},
                                 {"name", facts.name},
                                 {"capability", capability_text(facts.capability)},
                                 {"memory", facts.memory},
                                 {"target", nullptr},
                                 {"usable", false},
                                 {"libraries", Findings::array()},
                                 {"checks", Findings::array()}});
    const Needs needs{installation.driver().facts.cuda, facts.capability};
    publish_in_case({"NVRTC or the driver crashed while the GPU was opened",
                     reinstall(LibraryKind::Nvrtc, fitting_cuda_major(needs), needs)});
    const Installation::Attempt attempt = installation.open(facts.ordinal);
    if (attempt.gpu) gpu_entry()["libraries"] = library_entries(attempt.gpu->candidates());
    if (attempt.failure) return add_problem(*attempt.failure);

    const InstalledGpu& gpu = *attempt.gpu;
    const ContextGuard current(gpu);
    gpu_entry()["target"] = to_string(gpu.compiler().target());
    const bool usable = run_check(gpu, "kernel", LibraryKind::Nvrtc, [&] {
      check_kernel(gpu);
      return true;
    });
    if (!usable) return;
    const MatmulProblem matmul{
        .m = 32, .n = 48, .k = 64, .epilogue = {.bias = true, .activation = Activation::Relu}};
    const bool multiplies = run_check(gpu, "matmul", LibraryKind::CublasLt,
                                      [&] { return check_library(gpu, gpu.cublas(), matmul); });
    const ConvolutionProblem convolution{.input = {2, 10, 10, 8},
                                         .weights = {16, 3, 3, 8},
                                         .strides = {1, 1},
                                         .dilations = {1, 1},
                                         .pad_before = {1, 1},
                                         .pad_after = {1, 1},
                                         .epilogue = {.bias = true, .activation = Activation::Relu}};
    const bool convolves = run_check(gpu, "convolution", LibraryKind::Cudnn,
                                     [&] { return check_library(gpu, gpu.cudnn(), convolution); });
    if (multiplies && convolves) findings_["usable"] = gpu_entry()["usable"] = true;
  }

  // False if there is no library to check.
  template <class Problem>
  static bool check_library(const Gpu& gpu, const KernelLibrary<Problem>* library, Problem problem) {
    if (!library) return false;
    auto call = library->prepare(problem);
    if (!call) {
      problem.epilogue = {};
      call = library->prepare(problem);
    }
    if (!call) fail(ErrorKind::RunFailed, "{} offers no way to compute it", library->identity());
    check_call(gpu, problem, *call);
    return true;
  }

  static std::string reinstall(LibraryKind kind, int cuda_major, Needs needs) {
    const std::string remedy =
        "Install it again: " + pip_command({kind}, cuda_major, needs) + " --force-reinstall";
    if (kind == LibraryKind::Nvrtc) return remedy;
    return format("{} (or do without it: export GRAPHRUN_CUDA_OPTIONS={})", remedy,
                  kind == LibraryKind::Cudnn ? "no-cudnn" : "no-cublas");
  }

  // `body` returns whether its library is there. False if it fails.
  bool run_check(const InstalledGpu& gpu, const char* name, LibraryKind kind,
                 const std::function<bool()>& body) {
    struct {
      std::string name;
      std::string remedy;
    } suspect{to_string(kind), reinstall(kind, gpu.compiler().version().major,
                                         {gpu.driver_version(), gpu.facts().capability})};
    gpu_entry()["checks"].push_back({{"name", name}, {"result", "failed"}});
    publish_in_case({format("{} likely crashed in the {} check", suspect.name, name), suspect.remedy});
    bool passed = true;
    try {
      const bool has_library = body();
      if (!has_library) {
        add_problem(gpu.why_missing(kind));
        suspect = {"a generated kernel", gpu.why_missing(kind).remedy};
        publish_in_case({format("{} likely crashed in the {} check", suspect.name, name), suspect.remedy});
        if (check_stand_in_) check_stand_in_(gpu.facts().ordinal, kind);
      }
      gpu_entry()["checks"].back()["result"] = has_library || check_stand_in_ ? "passed" : "skipped";
    } catch (const DiagnosedError& error) {
      passed = false;
      add_problem(error.diagnosis);
    } catch (const Error& error) {
      passed = false;
      add_problem(
          {format("{} is likely at fault, as the {} check failed: {}", suspect.name, name, error.what()),
           suspect.remedy});
    }
    gpu_entry()["libraries"] = library_entries(gpu.candidates());
    return passed;
  }

  SendMessage publish_;
  StandInCheck check_stand_in_;
  Findings findings_ = empty_findings();
};

std::string field_text(const Findings& entry, const char* key) {
  const Findings& value = entry.at(key);
  return value.is_string() ? escape(value.get<std::string>()) : value.dump();
}

std::string driver_text(const Findings& driver) {
  std::string text = field_text(driver, "path");
  if (!driver.at("cuda").is_null()) text += ", for CUDA " + field_text(driver, "cuda");
  if (!driver.at("error").is_null()) text += ": " + field_text(driver, "error");
  return text;
}

std::string gpu_text(const Findings& gpu) {
  std::string text = format("\nGPU {}: {}, compute capability {}, {:.1f} GiB\n", field_text(gpu, "ordinal"),
                            field_text(gpu, "name"), field_text(gpu, "capability"),
                            gpu.at("memory").get<double>() / (1 << 30));
  for (const Findings& library : gpu.at("libraries")) {
    const bool chosen = library.at("chosen");
    text += format("  {:<9} {} {}, {} ({}){}\n", chosen ? "using" : "not using", field_text(library, "name"),
                   field_text(library, "version"), field_text(library, "path"), field_text(library, "origin"),
                   chosen ? "" : ": " + field_text(library, "reason"));
  }
  if (!gpu.at("target").is_null()) text += format("  {:<9} {}\n", "target", field_text(gpu, "target"));
  for (const Findings& check : gpu.at("checks"))
    text += format("  {:<9} {}\n", field_text(check, "result"), field_text(check, "name"));
  return text;
}

std::string findings_text(const Findings& findings) {
  std::string text = "Searched:\n";
  for (const Findings& folder : findings.at("searched"))
    text += format("  {} ({})\n", field_text(folder, "path"), field_text(folder, "origin"));
  text += format("\nDriver: {}\n",
                 findings.at("driver").is_null() ? "none found" : driver_text(findings.at("driver")));
  for (const Findings& driver : findings.at("other_drivers"))
    text += format("  not using {}\n", driver_text(driver));
  for (const Findings& gpu : findings.at("gpus")) text += gpu_text(gpu);
  if (findings.at("gpus").empty()) {
    for (const Findings& file : findings.at("found")) {
      text += format("{}: {} ({})\n", field_text(file, "name"), field_text(file, "path"),
                     field_text(file, "origin"));
    }
  }
  const bool usable = findings.at("usable");
  text += !usable ? "\nCUDA does not work here.\n"
          : findings.at("problems").empty()
              ? "\nCUDA works.\n"
              : "\nCUDA works, with limits. Slower generated kernels stand in for a missing library.\n";
  for (const Findings& problem : findings.at("problems")) {
    text +=
        format("  Cause:  {}\n  Remedy: {}\n", field_text(problem, "cause"), field_text(problem, "remedy"));
  }
  return text;
}

DoctorReport make_report(const Findings& findings) {
  return {.usable = findings.at("usable"),
          .text = findings_text(findings),
          .json = dump_findings(findings, 2) + "\n"};
}

DoctorReport examine_in_child(const std::function<Installation&()>& install,
                              const StandInCheck& check_stand_in) {
  const ChildResult child = run_in_child(
      [&](const SendMessage& send) {
        set_log_handler({}, LogLevel::Warning);  // the host's handler is not made for a forked child
        Examination(send, check_stand_in).run(install);
      },
      kDoctorLimit);
  if (child.messages.empty()) fail(ErrorKind::RunFailed, "the examination did not start: {}", child.failure);
  Findings findings = Findings::parse(child.messages.back());
  if (!child.failure.empty() && !findings["problems"].empty()) {
    Findings& cause = findings["problems"].back()["cause"];
    cause = format("{} ({})", cause.get<std::string>(), child.failure);
  }
  return make_report(findings);
}

}  // namespace

DoctorReport run_doctor(const Host& host) {
  std::optional<Installation> installation;
  return examine_in_child([&]() -> Installation& { return installation.emplace(host); }, nullptr);
}

DoctorReport run_doctor(const StandInCheck& check_stand_in) {
  for (const std::string& path : loaded_library_paths()) {
    const std::optional<LibraryFile> file = recognize_library(path, Origin::Process);
    if (!file || file->kind != LibraryKind::Driver) continue;
    std::string latest;
    Examination([&](const std::string& findings) { latest = findings; }, check_stand_in)
        .run(Installation::current);
    return make_report(Findings::parse(latest));
  }
  return examine_in_child(Installation::current, check_stand_in);
}

}  // namespace graphrun::cuda
