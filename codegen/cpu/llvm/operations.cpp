// The operations on values and pointers that codegen/cpu/llvm/builder.h declares.
#include <llvm-c/Core.h>

#include <algorithm>
#include <numeric>

#include "codegen/cpu/llvm/builder.h"
#include "graph/error.h"

namespace graphrun::codegen::cpu {
namespace {

LLVMBuilderRef at(const auto& value) { return value.builder->instructions(); }

Value with_handle(Value value, LLVMValueRef handle) {
  value.handle = handle;
  return value;
}

std::pair<Value, Value> matched(Value a, Operand operand) {
  const Value b = operand.beside(a);
  if (a.dtype != b.dtype) fail_internal("generated code mixes {} and {}", a.dtype, b.dtype);
  const int lanes = std::max(a.lanes, b.lanes);
  return {splat(a, lanes), splat(b, lanes)};
}

template <class Code>
Code code_for(DType dtype, Code for_float, Code for_signed, Code for_unsigned) {
  return is_float(dtype) ? for_float : is_signed(dtype) ? for_signed : for_unsigned;
}

Value arithmetic(LLVMOpcode opcode, Value left, Operand right) {
  const auto [a, b] = matched(left, right);
  return with_handle(a, LLVMBuildBinOp(at(a), opcode, a.handle, b.handle, ""));
}

/// LLVM fuses a multiplication with an addition when both are marked.
Value contractible(Value x) {
  if (LLVMIsAInstruction(x.handle) != nullptr && is_float(x.dtype))
    LLVMSetFastMathFlags(x.handle, LLVMFastMathAllowContract);
  return x;
}

Value comparison(Value left, Operand right, LLVMRealPredicate for_float, LLVMIntPredicate for_signed,
                 LLVMIntPredicate for_unsigned) {
  const auto [a, b] = matched(left, right);
  LLVMValueRef result =
      is_float(a.dtype)
          ? LLVMBuildFCmp(at(a), for_float, a.handle, b.handle, "")
          : LLVMBuildICmp(at(a), is_signed(a.dtype) ? for_signed : for_unsigned, a.handle, b.handle, "");
  return {a.builder, result, DType::Bool, a.lanes};
}

LLVMTypeRef native_f16_type(Value x) {
  LLVMTypeRef half = LLVMHalfTypeInContext(x.builder->context());
  return x.lanes == 1 ? half : LLVMVectorType(half, x.lanes);
}

DType in_memory(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

LLVMValueRef alignment_of(Pointer pointer) {
  return pointer.builder->constant(DType::I32, size_of(pointer.dtype)).handle;
}

/// LLVM 19 mishandles a mask of which it knows some lanes: with AVX2 it may touch lanes that are off, or
/// abort. So it is mixed with a false that comes from memory.
LLVMValueRef lane_mask(Builder& builder, Value mask, int lanes) {
  if (!mask) return splat(builder.constant(DType::Bool, true), lanes).handle;
  return (splat(mask, lanes) ^ (load(builder.zeros(DType::I32), lanes) < 0)).handle;
}

}  // namespace

Value Value::like(Scalar number) const { return builder->constant(dtype, number); }

Value operator+(Value a, Operand b) {
  return contractible(arithmetic(is_float(a.dtype) ? LLVMFAdd : LLVMAdd, a, b));
}
Value operator-(Value a, Operand b) {
  return contractible(arithmetic(is_float(a.dtype) ? LLVMFSub : LLVMSub, a, b));
}
Value operator*(Value a, Operand b) { return arithmetic(is_float(a.dtype) ? LLVMFMul : LLVMMul, a, b); }
Value operator/(Value a, Operand b) {
  return arithmetic(code_for(a.dtype, LLVMFDiv, LLVMSDiv, LLVMUDiv), a, b);
}
Value operator%(Value a, Operand b) {
  return arithmetic(code_for(a.dtype, LLVMFRem, LLVMSRem, LLVMURem), a, b);
}
bool is_constant(Value x) { return LLVMIsConstant(x.handle) != 0; }
Value operator&(Value a, Operand b) { return arithmetic(LLVMAnd, a, b); }
Value operator|(Value a, Operand b) { return arithmetic(LLVMOr, a, b); }
Value operator^(Value a, Operand b) { return arithmetic(LLVMXor, a, b); }
Value operator<<(Value a, Operand b) { return arithmetic(LLVMShl, a, b); }
Value operator>>(Value a, Operand b) { return arithmetic(is_signed(a.dtype) ? LLVMAShr : LLVMLShr, a, b); }
Value operator<(Value a, Operand b) { return comparison(a, b, LLVMRealOLT, LLVMIntSLT, LLVMIntULT); }
Value operator<=(Value a, Operand b) { return comparison(a, b, LLVMRealOLE, LLVMIntSLE, LLVMIntULE); }
Value equal(Value a, Operand b) { return comparison(a, b, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ); }
Value operator~(Value a) { return with_handle(a, LLVMBuildNot(at(a), a.handle, "")); }
Value fusible_product(Value a, Operand b) { return contractible(a * b); }

Value operator-(Value a) {
  return with_handle(
      a, is_float(a.dtype) ? LLVMBuildFNeg(at(a), a.handle, "") : LLVMBuildNeg(at(a), a.handle, ""));
}

Value select(Value condition, Value if_true, Operand if_false) {
  const auto [a, b] = matched(splat(if_true, std::max(condition.lanes, if_true.lanes)), if_false);
  return with_handle(a, LLVMBuildSelect(at(a), splat(condition, a.lanes).handle, a.handle, b.handle, ""));
}

Value cast(Value x, DType dtype) {
  LLVMTypeRef type = x.builder->type(dtype, x.lanes);
  const LLVMOpcode opcode = LLVMGetCastOpcode(x.handle, static_cast<LLVMBool>(is_signed(x.dtype)), type,
                                              static_cast<LLVMBool>(is_signed(dtype)));
  return {x.builder, LLVMBuildCast(at(x), opcode, x.handle, type, ""), dtype, x.lanes};
}

Value bitcast(Value x, DType dtype) {
  return {x.builder, LLVMBuildBitCast(at(x), x.handle, x.builder->type(dtype, x.lanes), ""), dtype, x.lanes};
}

Value reinterpret(Value x, DType dtype) {
  const auto lanes = static_cast<int>(x.lanes * size_of(x.dtype) / size_of(dtype));
  return {x.builder, LLVMBuildBitCast(at(x), x.handle, x.builder->type(dtype, lanes), ""), dtype, lanes};
}

Value native_f16_to_f32(Value x) {
  LLVMValueRef half = LLVMBuildBitCast(at(x), x.handle, native_f16_type(x), "");
  return {x.builder, LLVMBuildFPExt(at(x), half, x.builder->type(DType::F32, x.lanes), ""), DType::F32,
          x.lanes};
}

Value native_f32_to_f16(Value x) {
  return bitcast(with_handle(x, LLVMBuildFPTrunc(at(x), x.handle, native_f16_type(x), "")), DType::F16);
}

Value intrinsic(const std::string& name, Value x) {
  return with_handle(x, x.builder->call_intrinsic(name, {LLVMTypeOf(x.handle)}, {x.handle}));
}

Value splat(Value x, int lanes) {
  if (x.lanes == lanes) return x;
  if (x.lanes != 1) fail_internal("generated code mixes {} and {} lanes", x.lanes, lanes);
  LLVMValueRef empty = LLVMGetPoison(x.builder->type(x.dtype, lanes));
  LLVMValueRef first = LLVMBuildInsertElement(at(x), empty, x.handle, x.builder->integer(0).handle, "");
  LLVMValueRef picks = LLVMConstNull(x.builder->type(DType::I32, lanes));
  return {x.builder, LLVMBuildShuffleVector(at(x), first, empty, picks, ""), x.dtype, lanes};
}

Value any_lane(Value x) {
  if (x.lanes == 1) return x;
  return {x.builder, x.builder->call_intrinsic("llvm.vector.reduce.or", {LLVMTypeOf(x.handle)}, {x.handle}),
          DType::Bool};
}

Value pick_lanes(Value a, Value b, const std::vector<int>& picks) {
  const auto lanes = static_cast<int>(picks.size());
  std::vector<LLVMValueRef> constants(lanes);
  for (int lane = 0; lane < lanes; ++lane)
    constants[lane] = a.builder->constant(DType::I32, picks[lane]).handle;
  LLVMValueRef order = LLVMConstVector(constants.data(), lanes);
  return {a.builder, LLVMBuildShuffleVector(at(a), a.handle, b.handle, order, ""), a.dtype, lanes};
}

Value slice_lanes(Value x, int first, int count) {
  if (count == x.lanes) return x;
  if (count == 1)
    return {x.builder, LLVMBuildExtractElement(at(x), x.handle, x.builder->integer(first).handle, ""),
            x.dtype};
  std::vector<int> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return pick_lanes(x, x, picks);
}

Value concatenate(std::span<const Value> pieces) {
  if (pieces.size() == 1) return pieces[0];
  const Value low = concatenate(pieces.first(pieces.size() / 2));
  const Value high = concatenate(pieces.subspan(pieces.size() / 2));
  // Both operands of a shuffle have one type, and with an odd count the low half is shorter.
  std::vector<int> picks(high.lanes);
  std::iota(picks.begin(), picks.begin() + low.lanes, 0);
  const Value stretched = low.lanes == high.lanes ? low : pick_lanes(low, low, picks);
  picks.resize(low.lanes + high.lanes);
  std::iota(picks.begin() + low.lanes, picks.end(), high.lanes);
  return pick_lanes(stretched, high, picks);
}

Value permute_lanes(Value x, Value picks) {
  const char* name =
      x.lanes == kAvx512.float_lanes() ? "llvm.x86.avx512.permvar.sf.512" : "llvm.x86.avx2.permps";
  return x.builder->call(name, {x, picks}, DType::F32, x.lanes);
}

Pointer operator+(Pointer pointer, Operand offset) {
  Value index = offset.beside(pointer.builder->integer(0));
  LLVMTypeRef element = pointer.builder->type(in_memory(pointer.dtype));
  return {pointer.builder, LLVMBuildGEP2(at(pointer), element, pointer.handle, &index.handle, 1, ""),
          pointer.dtype, index.lanes};
}

Pointer select(Value condition, Pointer if_true, Pointer if_false) {
  if_true.handle = LLVMBuildSelect(at(condition), condition.handle, if_true.handle, if_false.handle, "");
  return if_true;
}

Value load(Pointer from, int lanes, Value mask, Value fill) {
  if (from.dtype == DType::Bool) return ~equal(load(from.as(DType::U8), lanes, mask), 0);
  Builder& builder = *from.builder;
  if (mask && lanes == 1) return load(select(mask, from, builder.zeros(from.dtype)));
  LLVMTypeRef type = builder.type(from.dtype, lanes);
  LLVMValueRef result = nullptr;
  if (mask || from.lanes > 1) {
    result = builder.call_intrinsic(from.lanes > 1 ? "llvm.masked.gather" : "llvm.masked.load",
                                    {type, LLVMTypeOf(from.handle)},
                                    {from.handle, alignment_of(from), lane_mask(builder, mask, lanes),
                                     fill ? splat(fill, lanes).handle : LLVMConstNull(type)});
  } else {
    result = LLVMBuildLoad2(at(from), type, from.handle, "");
    LLVMSetAlignment(result, size_of(from.dtype));
  }
  return {&builder, result, from.dtype, lanes};
}

void store(Pointer to, Value value, Value mask) {
  Builder& builder = *to.builder;
  if (to.dtype == DType::Bool) return store(to.as(DType::U8), cast(value, DType::U8), mask);
  if (mask && mask.lanes == 1) return builder.when(mask, [&] { store(to, value); });
  const auto store_lanes = [&](const char* name) {
    builder.call_intrinsic(
        name, {LLVMTypeOf(value.handle), LLVMTypeOf(to.handle)},
        {value.handle, to.handle, alignment_of(to), lane_mask(builder, mask, value.lanes)});
  };
  if (to.lanes > 1) {
    // A scatter takes as long with no lane on, which is how a check of indices nearly always has it.
    builder.when(mask ? any_lane(mask) : builder.constant(DType::Bool, true),
                 [&] { store_lanes("llvm.masked.scatter"); });
  } else if (mask) {
    store_lanes("llvm.masked.store");
  } else {
    LLVMSetAlignment(LLVMBuildStore(at(to), value.handle, to.handle), size_of(to.dtype));
  }
}

void stream(Pointer to, Value value) {
  Builder& builder = *to.builder;
  if (to.lanes > 1 || to.dtype == DType::Bool || value.lanes * size_of(to.dtype) % kCacheLine != 0)
    return store(to, value);
  const Value address{&builder, LLVMBuildPtrToInt(at(to), to.handle, builder.type(DType::I64, 1), ""),
                      DType::I64};
  const Value is_aligned = equal(address & (kCacheLine - 1), 0);
  builder.when(is_aligned, [&] {
    LLVMValueRef instruction = LLVMBuildStore(at(to), value.handle, to.handle);
    LLVMSetAlignment(instruction, kCacheLine);
    constexpr std::string_view kHint = "nontemporal";
    LLVMMetadataRef one = LLVMValueAsMetadata(builder.constant(DType::I32, 1).handle);
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(builder.context(), kHint.data(), kHint.size()),
                    LLVMMetadataAsValue(builder.context(), LLVMMDNodeInContext2(builder.context(), &one, 1)));
  });
  builder.when(~is_aligned, [&] {
    LLVMValueRef instruction = LLVMBuildStore(at(to), value.handle, to.handle);
    LLVMSetAlignment(instruction, size_of(to.dtype));
    LLVMSetVolatile(instruction, 1);  // or LLVM would merge the two into this one
  });
}

void finish_streams(Builder& builder) { builder.call_intrinsic("llvm.x86.sse.sfence", {}, {}); }

void copy(Pointer to, Pointer from, Value count) {
  LLVMBuildMemCpy(at(to), to.handle, 1, from.handle, 1, (count * size_of(to.dtype)).handle);
}

Pointer load_pointer(Pointer array, int64_t index, DType dtype) {
  const Pointer address = array.as(DType::U64) + index;
  return {array.builder, LLVMBuildLoad2(at(array), array.builder->pointer_type(), address.handle, ""), dtype};
}

void prefetch(Pointer address, CacheLevel level) {
  Builder& builder = *address.builder;
  const auto setting = [&](int number) { return builder.constant(DType::I32, number).handle; };
  constexpr int kRead = 0;
  const int locality = level == CacheLevel::First ? 3 : 2;
  constexpr int kData = 1;
  builder.call_intrinsic("llvm.prefetch", {builder.pointer_type()},
                         {address.handle, setting(kRead), setting(locality), setting(kData)});
}

}  // namespace graphrun::codegen::cpu
