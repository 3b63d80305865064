// cuBLASLt's epilogues need column-major matrices. A row-major matrix is its own transpose in that order, so
// the library is asked for output' = B' * A': our B is its first operand, and the bias runs along its rows.
#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <mutex>
#include <numeric>

#include "graph/error.h"
#include "graph/log.h"
#include "runtime/cuda/platform/call_arguments.h"
#include "runtime/cuda/platform/cublas.h"

namespace graphrun::cuda {
namespace {

// What NVIDIA's manual advises for Hopper, the most that it does for any GPU.
constexpr uint64_t kMatmulWorkspaceLimit = 32 << 20;

// So many fill a card without splitting the depth. Given a workspace, Hopper's kernels for them deal out
// their tiles from a counter there, and clearing that takes 2 µs and keeps them from starting early.
constexpr int64_t kFillingResults = 2'000'000;

// Asked for in full, so that a candidate's rank does not depend on how many the caller wants. The best alone
// is quicker to find, which counts when each request has a new shape.
constexpr int kMatmulCandidates = 16;

constexpr size_t kRememberedProblems = 1024;

using Algorithms = std::vector<cublasLtMatmulHeuristicResult_t>;

template <class Opaque>
using LtOwned = std::unique_ptr<Opaque, cublasStatus_t (*)(Opaque*)>;

cudaDataType lt_data_type(DType dtype) {
  switch (as_float(dtype)) {
    case FloatType::F16: return CUDA_R_16F;
    case FloatType::BF16: return CUDA_R_16BF;
    case FloatType::F64: return CUDA_R_64F;
    case FloatType::F32: break;
  }
  return CUDA_R_32F;
}

cublasComputeType_t lt_compute_type(const MatmulProblem& problem) {
  if (problem.dtype == DType::F64) return CUBLAS_COMPUTE_64F;
  return problem.dtype == DType::F32 && problem.allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                           : CUBLAS_COMPUTE_32F;
}

cublasLtEpilogue_t lt_epilogue(LibraryEpilogue epilogue) {
  switch (epilogue.activation) {
    case Activation::Relu: return epilogue.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    case Activation::Gelu: return epilogue.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    case Activation::None: break;
  }
  return epilogue.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

// One problem in the library's terms, shared by its candidates.
class LtProblem {
 public:
  LtProblem(const CublasLt& lt, cublasLtHandle_t handle, const MatmulProblem& problem)
      : lt_(lt),
        handle_(handle),
        problem_(problem),
        operation_(make_operation()),
        a_(make_layout(problem_.a, problem.m, problem.k, problem.transpose_a)),
        b_(make_layout(problem_.b, problem.k, problem.n, problem.transpose_b)),
        output_(make_layout(problem_.output_layout(), problem.m, problem.n, /*transposed=*/false)) {
    set(CUBLASLT_MATMUL_DESC_TRANSA, problem.transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, problem.transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, lt_epilogue(problem.epilogue));
    // The heuristic looks at the bias's address only for its alignment.
    if (problem.epilogue.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, as_pointer(problem.alignment));
  }

  Algorithms ranked_algorithms(int most) const {
    cublasLtMatmulPreference_t created = nullptr;
    check(lt_.cublasLtMatmulPreferenceCreate(&created), "cublasLtMatmulPreferenceCreate");
    const LtOwned<cublasLtMatmulPreferenceOpaque_t> preference(created, lt_.cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(lt_.cublasLtMatmulPreferenceSetAttribute(created, attribute, &value, sizeof value),
            "cublasLtMatmulPreferenceSetAttribute");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
           problem_.m * problem_.n >= kFillingResults ? 0 : kMatmulWorkspaceLimit);
    // The other ways to split k round each partial sum to the output's dtype.
    if (is_half(problem_.dtype)) {
      prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    }
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(problem_.b));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(problem_.a));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(problem_.output_layout()));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(problem_.output_layout()));

    Algorithms results(most);
    int count = 0;
    check(lt_.cublasLtMatmulAlgoGetHeuristic(handle_, operation_.get(), b_.get(), a_.get(), output_.get(),
                                             output_.get(), created, most, results.data(), &count),
          "cublasLtMatmulAlgoGetHeuristic");
    results.resize(count);
    return results;
  }

  /// Sets the workspace that another problem's algorithm needs for this one. False if it cannot serve.
  bool adopt(cublasLtMatmulHeuristicResult_t& algorithm) const {
    const cublasLtMatmulAlgo_t method = algorithm.algo;
    const cublasStatus_t status = lt_.cublasLtMatmulAlgoCheck(
        handle_, operation_.get(), b_.get(), a_.get(), output_.get(), output_.get(), &method, &algorithm);
    algorithm.algo = method;
    return status == CUBLAS_STATUS_SUCCESS && algorithm.workspaceSize <= kMatmulWorkspaceLimit;
  }

  void launch(const cublasLtMatmulHeuristicResult_t& algorithm, const CallOperands& operands,
              CUdeviceptr workspace, CUstream stream) const {
    const bool residual = problem_.epilogue.residual;
    const std::lock_guard lock(mutex_);
    if (problem_.epilogue.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, as_pointer(operands.bias));
    check(lt_.cublasLtMatmul(handle_, operation_.get(), scale_factor(problem_.dtype, true),
                             as_pointer(operands.weights), b_.get(), as_pointer(operands.input), a_.get(),
                             scale_factor(problem_.dtype, residual),
                             as_pointer(residual ? operands.residual : operands.output), output_.get(),
                             as_pointer(operands.output), output_.get(), &algorithm.algo,
                             as_pointer(workspace), algorithm.workspaceSize, stream),
          "cublasLtMatmul");
  }

 private:
  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(lt_.cublasLtMatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof value),
          "cublasLtMatmulDescSetAttribute");
  }

  LtOwned<cublasLtMatmulDescOpaque_t> make_operation() const {
    cublasLtMatmulDesc_t created = nullptr;
    check(lt_.cublasLtMatmulDescCreate(&created, lt_compute_type(problem_),
                                       lt_data_type(compute_dtype(problem_.dtype))),
          "cublasLtMatmulDescCreate");
    return {created, lt_.cublasLtMatmulDescDestroy};
  }

  LtOwned<cublasLtMatrixLayoutOpaque_t> make_layout(MatrixLayout layout, int64_t rows, int64_t columns,
                                                    bool transposed) const {
    if (transposed) std::swap(rows, columns);
    cublasLtMatrixLayout_t created = nullptr;
    check(lt_.cublasLtMatrixLayoutCreate(&created, lt_data_type(problem_.dtype), columns, rows,
                                         layout.leading != 0 ? layout.leading : columns),
          "cublasLtMatrixLayoutCreate");
    LtOwned<cublasLtMatrixLayoutOpaque_t> owned(created, lt_.cublasLtMatrixLayoutDestroy);
    const auto describe = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      check(lt_.cublasLtMatrixLayoutSetAttribute(created, attribute, &value, sizeof value),
            "cublasLtMatrixLayoutSetAttribute");
    };
    if (problem_.batch > 1) {
      describe(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(problem_.batch));
      describe(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.batch_stride);
    }
    return owned;
  }

  // Of every matrix in the batch.
  uint32_t alignment_of(MatrixLayout layout) const {
    const int64_t step = problem_.batch > 1 ? layout.batch_stride * size_of(problem_.dtype) : 0;
    return static_cast<uint32_t>(std::gcd(int64_t{std::min(problem_.alignment, 256)}, step));
  }

  const CublasLt& lt_;
  cublasLtHandle_t handle_;
  MatmulProblem problem_;
  LtOwned<cublasLtMatmulDescOpaque_t> operation_;
  LtOwned<cublasLtMatrixLayoutOpaque_t> a_;
  LtOwned<cublasLtMatrixLayoutOpaque_t> b_;
  LtOwned<cublasLtMatrixLayoutOpaque_t> output_;
  mutable std::mutex mutex_;  // the bias's address is part of `operation_`
};

class LtCall final : public LibraryCall {
 public:
  LtCall(std::shared_ptr<const LtProblem> problem, const cublasLtMatmulHeuristicResult_t& algorithm,
         int index)
      : LibraryCall(index, algorithm.workspaceSize, format("cuBLASLt choice {}", index)),
        problem_(std::move(problem)),
        algorithm_(algorithm) {}

  void launch(const CallOperands& operands, CUdeviceptr workspace, CUstream stream) const override {
    problem_->launch(algorithm_, operands, workspace, stream);
  }

 private:
  std::shared_ptr<const LtProblem> problem_;
  cublasLtMatmulHeuristicResult_t algorithm_;
};

bool fits_cublas(const MatmulProblem& problem) {
  const std::array extents = {problem.batch, problem.m, problem.n, problem.k};
  return is_float(problem.dtype) && std::all_of(extents.begin(), extents.end(), [](int64_t extent) {
           return extent > 0 && extent <= INT_MAX;
         });
}

class LtLibrary final : public MatmulLibrary {
 public:
  explicit LtLibrary(const CublasLt& lt) : lt_(lt) { check(lt_.cublasLtCreate(&handle_), "cublasLtCreate"); }

  std::string identity() const override { return "cuBLASLt " + lt_.full_version; }

  LibraryCalls candidates(const MatmulProblem& problem, int count, int first_index) const override {
    LibraryCalls calls;
    if (!fits_cublas(problem)) return calls;
    try {
      const auto described = std::make_shared<const LtProblem>(lt_, handle_, problem);
      const auto algorithms =
          ranked_algorithms(problem, *described, first_index + count == 1 ? 1 : kMatmulCandidates);
      for (int index = first_index; index < algorithms.size() && calls.size() < count; ++index) {
        if (algorithms[index].state != CUBLAS_STATUS_SUCCESS) continue;
        calls.push_back(std::make_shared<LtCall>(described, algorithms[index], index));
      }
    } catch (const Error& error) {
      log_debug("cuBLASLt declines {} [{},{}] by [{},{}]: {}", problem.dtype, problem.m, problem.k, problem.k,
                problem.n, error.what());
    }
    return calls;
  }

 private:
  Algorithms ranked_algorithms(MatmulProblem problem, const LtProblem& described, int most) const {
    if (!problem.has_steady_method()) return described.ranked_algorithms(most);
    const int64_t m = problem.m;
    problem.m = problem.steady_m();
    Algorithms steady = remembered_algorithms(problem, most);
    const auto serves = [&](cublasLtMatmulHeuristicResult_t& algorithm) {
      return described.adopt(algorithm);
    };
    if (problem.m == m || (!steady.empty() && std::ranges::all_of(steady, serves))) return steady;
    return described.ranked_algorithms(most);
  }

  Algorithms remembered_algorithms(const MatmulProblem& problem, int most) const {
    const std::lock_guard lock(mutex_);
    if (remembered_.size() >= kRememberedProblems) remembered_.clear();
    Algorithms& algorithms = remembered_[{problem, most}];
    if (algorithms.empty()) algorithms = LtProblem(lt_, handle_, problem).ranked_algorithms(most);
    return algorithms;
  }

  CublasLt lt_;
  cublasLtHandle_t handle_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<MatmulProblem, int>, Algorithms> remembered_;
};

}  // namespace

std::unique_ptr<MatmulLibrary> make_matmul_library(const CublasLt& lt) {
  return std::make_unique<LtLibrary>(lt);
}

}  // namespace graphrun::cuda
