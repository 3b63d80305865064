// Builds one LLVM function from typed values and structured control flow, without showing LLVM's headers.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "codegen/cpu/isa.h"
#include "graph/element.h"

struct LLVMOpaqueBuilder;
struct LLVMOpaqueContext;
struct LLVMOpaqueModule;
struct LLVMOpaqueType;
struct LLVMOpaqueValue;

namespace graphrun::codegen::cpu {

class Builder;

/// A scalar, or a vector of any width: LLVM spreads a wide one over several registers, which is how loops are
/// unrolled here. A bool is one bit; f16 and bf16 are their 16 bits, on which there is no arithmetic.
struct Value {
  Builder* builder = nullptr;
  LLVMOpaqueValue* handle = nullptr;
  DType dtype = DType::I64;
  int lanes = 1;

  explicit operator bool() const { return handle != nullptr; }

  /// A scalar constant of this value's dtype.
  Value like(Scalar number) const;
};

/// The right-hand side of an operator: a value, or a number that takes the dtype of the left-hand side.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Operand(T number) : number_(number) {}

  Value beside(Value other) const { return value_ ? value_ : other.like(number_); }

 private:
  Value value_;
  Scalar number_;
};

// These are the machine's operations, by the sign of the dtype. A scalar meeting a vector is repeated.
Value operator+(Value a, Operand b);
Value operator-(Value a, Operand b);
Value operator*(Value a, Operand b);
Value operator/(Value a, Operand b);
Value operator%(Value a, Operand b);
Value operator&(Value a, Operand b);
Value operator|(Value a, Operand b);
Value operator^(Value a, Operand b);
Value operator<<(Value a, Operand b);
Value operator>>(Value a, Operand b);
Value operator<(Value a, Operand b);
Value operator<=(Value a, Operand b);
Value equal(Value a, Operand b);
Value operator-(Value a);
Value operator~(Value a);
inline Value operator>(Value a, Operand b) { return b.beside(a) < a; }
inline Value operator>=(Value a, Operand b) { return b.beside(a) <= a; }
inline Value is_nan(Value a) { return ~equal(a, a); }

Value select(Value condition, Value if_true, Operand if_false);

/// One instruction each. A NaN in `a` stays.
inline Value at_most(Value a, Operand b) { return select(a > b, b.beside(a), a); }
inline Value at_least(Value a, Operand b) { return select(a < b, b.beside(a), a); }

/// a * b, which may be fused with an addition that reads it.
Value fusible_product(Value a, Operand b);
inline Value multiply_add(Value a, Operand b, Operand c) { return fusible_product(a, b) + c; }

/// As C converts numbers: a float that does not fit an integer gives no defined value.
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);

/// The same bits, in as many lanes of `dtype` as they fill.
Value reinterpret(Value x, DType dtype);

/// By the processor's instructions, which SSE2 lacks.
Value native_f16_to_f32(Value x);
Value native_f32_to_f16(Value x);

/// An LLVM intrinsic whose operands and result have one type: "llvm.sqrt".
Value intrinsic(const std::string& name, Value x);

Value splat(Value x, int lanes);

/// Whether the compiler knows it.
bool is_constant(Value x);

/// Of bools.
Value any_lane(Value x);

/// Lane i of the result is lane picks[i] of a followed by b.
Value pick_lanes(Value a, Value b, const std::vector<int>& picks);
Value slice_lanes(Value x, int first, int count);
Value concatenate(std::span<const Value> pieces);

/// Lane i of the result is lane picks[i] of one register of f32, by the low bits of that. It takes AVX2.
Value permute_lanes(Value x, Value picks);

struct Pointer {
  Builder* builder = nullptr;
  LLVMOpaqueValue* handle = nullptr;
  DType dtype = DType::U8;
  int lanes = 1;  // more than 1 for a pointer in each lane

  Pointer as(DType element) const { return {builder, handle, element, lanes}; }
};

/// Moves by whole elements.
Pointer operator+(Pointer pointer, Operand offset);
Pointer select(Value condition, Pointer if_true, Pointer if_false);

/// Lanes outside the mask, if there is one, touch no memory and read as 0. Those of a vector may have a
/// `fill` instead.
Value load(Pointer from, int lanes = 1, Value mask = {}, Value fill = {});
void store(Pointer to, Value value, Value mask = {});

/// Past the caches, if it is whole lines of them. Other threads may see it only after finish_streams().
void stream(Pointer to, Value value);
void finish_streams(Builder& builder);

/// `count` elements, by the C library's memcpy.
void copy(Pointer to, Pointer from, Value count);

/// Element `index` of an array of pointers.
Pointer load_pointer(Pointer array, int64_t index, DType dtype);

enum class CacheLevel : uint8_t { First, Second };

/// Asks for a line to be brought into the cache. Any address will do.
void prefetch(Pointer address, CacheLevel level = CacheLevel::Second);

/// A value that changes within loops.
class Variable {
 public:
  explicit Variable(Value initial);
  Value get() const;
  void set(Value value) const;

 private:
  Value slot_;
};

/// A pointer that moves within loops. The compiler sees no pattern in its steps, as with opaque().
class Cursor {
 public:
  explicit Cursor(Pointer start);
  Pointer get() const;
  void advance(Operand elements) const;

 private:
  Pointer slot_;
};

/// The same integer, of which the compiler knows nothing. A loop that counts with it keeps its addresses as
/// they are written. Otherwise LLVM searches for better ones, which takes half the time of compiling a tile.
Value opaque(Value x);

/// The same, for one vector register. LLVM then cannot regroup a chain of integer additions into a tree,
/// which needs more registers than there are.
Value pinned(Value x);

/// The name of every generated function.
inline constexpr const char* kEntryName = "kernel";

/// The name and size of a block of zeros that generated code may read.
inline constexpr const char* kZerosName = "graphrun_zeros";
inline constexpr int64_t kZerosBytes = 16384;

/// A module with one function, which takes a pointer to one of the structures in codegen/cpu/calls.h.
class Builder {
 public:
  explicit Builder(Isa isa);
  ~Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Isa isa() const { return isa_; }

  /// A member of the argument, by its offset in bytes.
  Value integer_argument(size_t offset);
  Pointer pointer_argument(size_t offset, DType dtype);

  Value constant(DType dtype, Scalar number);
  Value integer(int64_t number) { return constant(DType::I64, number); }

  /// 0, step, 2 * step, ...
  Value steps(DType dtype, int lanes, int64_t step = 1);

  Pointer stack_array(DType dtype, int64_t size);
  Pointer zeros(DType dtype);

  /// Calls a function of the C library, or an intrinsic by its full name.
  Value call(const std::string& name, const std::vector<Value>& operands, DType dtype, int lanes = 1);

  /// for (i = begin; i < end; i += step) body(i)
  void loop(Operand begin, Operand end, int64_t step, const std::function<void(Value)>& body);
  void loop_while(const std::function<Value()>& condition, const std::function<void()>& body);
  void when(Value condition, const std::function<void()>& body);

  /// Ends the function. The builder keeps the module.
  LLVMOpaqueModule* finish();

  // For the functions of this header.
  LLVMOpaqueBuilder* instructions() const { return instructions_; }
  LLVMOpaqueContext* context() const { return context_; }
  LLVMOpaqueType* type(DType dtype, int lanes = 1) const;
  LLVMOpaqueType* pointer_type() const;
  LLVMOpaqueValue* allocate(LLVMOpaqueType* type);
  LLVMOpaqueValue* call_intrinsic(const std::string& name, std::vector<LLVMOpaqueType*> overloads,
                                  std::vector<LLVMOpaqueValue*> operands);

 private:
  Pointer argument(size_t offset);

  Isa isa_;
  LLVMOpaqueContext* context_;
  LLVMOpaqueModule* module_;
  LLVMOpaqueBuilder* instructions_;
  LLVMOpaqueValue* function_ = nullptr;
};

}  // namespace graphrun::codegen::cpu
