#include "codegen/cpu/llvm/builder.h"

#include <llvm-c/Core.h>

#include <string_view>

namespace graphrun::codegen::cpu {
namespace {

void add_attribute(LLVMValueRef function, std::string_view name) {
  LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
  const unsigned kind = LLVMGetEnumAttributeKindForName(name.data(), name.size());
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, LLVMCreateEnumAttribute(context, kind, 0));
}

/// Through empty inline assembly.
LLVMValueRef hidden(Builder& builder, LLVMValueRef value, std::string_view same_register = "=r,0") {
  LLVMTypeRef type = LLVMTypeOf(value);
  LLVMTypeRef signature = LLVMFunctionType(type, &type, 1, 0);
  LLVMValueRef nothing = LLVMGetInlineAsm(signature, "", 0, same_register.data(), same_register.size(), 0, 0,
                                          LLVMInlineAsmDialectATT, 0);
  return LLVMBuildCall2(builder.instructions(), signature, nothing, &value, 1, "");
}

}  // namespace

Builder::Builder(Isa isa)
    : isa_(isa),
      context_(LLVMContextCreate()),
      module_(LLVMModuleCreateWithNameInContext(kEntryName, context_)),
      instructions_(LLVMCreateBuilderInContext(context_)) {
  LLVMTypeRef parameter = pointer_type();
  function_ = LLVMAddFunction(module_, kEntryName,
                              LLVMFunctionType(LLVMVoidTypeInContext(context_), &parameter, 1, 0));
  add_attribute(function_, "nounwind");
  LLVMPositionBuilderAtEnd(instructions_, LLVMAppendBasicBlockInContext(context_, function_, ""));
}

Builder::~Builder() {
  LLVMDisposeBuilder(instructions_);
  LLVMDisposeModule(module_);
  LLVMContextDispose(context_);
}

LLVMModuleRef Builder::finish() {
  LLVMBuildRetVoid(instructions_);
  return module_;
}

LLVMTypeRef Builder::type(DType dtype, int lanes) const {
  LLVMTypeRef element = LLVMIntTypeInContext(context_, dtype == DType::Bool ? 1 : 8 * size_of(dtype));
  if (is_float(dtype)) {
    switch (as_float(dtype)) {
      case FloatType::F32: element = LLVMFloatTypeInContext(context_); break;
      case FloatType::F64: element = LLVMDoubleTypeInContext(context_); break;
      case FloatType::F16:
      case FloatType::BF16: break;  // held as their bits
    }
  }
  return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

LLVMTypeRef Builder::pointer_type() const { return LLVMPointerTypeInContext(context_, 0); }

Pointer Builder::argument(size_t offset) { return Pointer{this, LLVMGetParam(function_, 0)} + offset; }

Value Builder::integer_argument(size_t offset) { return load(argument(offset).as(DType::I64)); }

Pointer Builder::pointer_argument(size_t offset, DType dtype) {
  return load_pointer(argument(offset), 0, dtype);
}

Value Builder::constant(DType dtype, Scalar number) {
  const auto of_bits = [&](uint64_t bits) -> Value {
    return {this, LLVMConstInt(type(dtype), bits, static_cast<LLVMBool>(is_signed(dtype))), dtype};
  };
  if (!is_float(dtype)) return of_bits(number.converted(dtype).as<uint64_t>());
  switch (as_float(dtype)) {
    case FloatType::F16: return of_bits(number.as<Float16>().bits);
    case FloatType::BF16: return of_bits(number.as<BFloat16>().bits);
    case FloatType::F32:
    case FloatType::F64: break;
  }
  return {this, LLVMConstReal(type(dtype), number.converted(dtype).as<double>()), dtype};
}

Value Builder::steps(DType dtype, int lanes, int64_t step) {
  if (lanes == 1) return constant(dtype, 0);
  std::vector<LLVMValueRef> elements(lanes);
  for (int lane = 0; lane < lanes; ++lane) elements[lane] = constant(dtype, lane * step).handle;
  return {this, LLVMConstVector(elements.data(), lanes), dtype, lanes};
}

LLVMValueRef Builder::allocate(LLVMTypeRef type) {
  LLVMBasicBlockRef current = LLVMGetInsertBlock(instructions_);
  LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(function_);
  LLVMPositionBuilder(instructions_, entry, LLVMGetFirstInstruction(entry));
  LLVMValueRef slot = LLVMBuildAlloca(instructions_, type, "");
  LLVMPositionBuilderAtEnd(instructions_, current);
  return slot;
}

Pointer Builder::stack_array(DType dtype, int64_t size) {
  LLVMValueRef array = allocate(LLVMArrayType2(type(DType::U8), size * size_of(dtype)));
  LLVMSetAlignment(array, isa_.vector_bytes);
  return {this, array, dtype};
}

Pointer Builder::zeros(DType dtype) {
  LLVMValueRef global = LLVMGetNamedGlobal(module_, kZerosName);
  if (global == nullptr) {
    global = LLVMAddGlobal(module_, LLVMArrayType2(type(DType::U8), kZerosBytes), kZerosName);
    LLVMSetGlobalConstant(global, 1);
    LLVMSetAlignment(global, sizeof(int64_t));
  }
  return {this, global, dtype};
}

Value Builder::call(const std::string& name, const std::vector<Value>& operands, DType dtype, int lanes) {
  std::vector<LLVMValueRef> handles;
  std::vector<LLVMTypeRef> types;
  for (const Value& operand : operands) {
    handles.push_back(operand.handle);
    types.push_back(LLVMTypeOf(operand.handle));
  }
  LLVMTypeRef signature = LLVMFunctionType(type(dtype, lanes), types.data(), types.size(), 0);
  LLVMValueRef callee = LLVMGetNamedFunction(module_, name.c_str());
  if (callee == nullptr) {
    callee = LLVMAddFunction(module_, name.c_str(), signature);
    // Or LLVM might put another library function in its place, which the loader does not know.
    if (LLVMGetIntrinsicID(callee) == 0) add_attribute(callee, "nobuiltin");
  }
  return {this, LLVMBuildCall2(instructions_, signature, callee, handles.data(), handles.size(), ""), dtype,
          lanes};
}

LLVMValueRef Builder::call_intrinsic(const std::string& name, std::vector<LLVMTypeRef> overloads,
                                     std::vector<LLVMValueRef> operands) {
  const unsigned id = LLVMLookupIntrinsicID(name.data(), name.size());
  LLVMValueRef callee = LLVMGetIntrinsicDeclaration(module_, id, overloads.data(), overloads.size());
  return LLVMBuildCall2(instructions_, LLVMGlobalGetValueType(callee), callee, operands.data(),
                        operands.size(), "");
}

void Builder::loop(Operand begin, Operand end, int64_t step, const std::function<void(Value)>& body) {
  const Value first = begin.beside(integer(0));
  const Value limit = end.beside(first);
  if (LLVMIsAConstantInt(first.handle) != nullptr && LLVMIsAConstantInt(limit.handle) != nullptr) {
    const int64_t distance = LLVMConstIntGetSExtValue(limit.handle) - LLVMConstIntGetSExtValue(first.handle);
    if (distance <= 0) return;
    if (distance <= step) return body(first);
  }
  const Variable counter(first);
  loop_while([&] { return counter.get() < limit; },
             [&] {
               const Value index = counter.get();
               body(index);
               counter.set({this, LLVMBuildNSWAdd(instructions_, index.handle, integer(step).handle, "")});
             });
}

// The test comes before the loop and at its end, which is the form that LLVM hoists out of.
void Builder::loop_while(const std::function<Value()>& condition, const std::function<void()>& body) {
  LLVMBasicBlockRef top = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMBuildCondBr(instructions_, condition().handle, top, after);
  LLVMPositionBuilderAtEnd(instructions_, top);
  body();
  LLVMBuildCondBr(instructions_, condition().handle, top, after);
  LLVMPositionBuilderAtEnd(instructions_, after);
}

void Builder::when(Value condition, const std::function<void()>& body) {
  if (LLVMIsAConstantInt(condition.handle) != nullptr) {
    if (LLVMConstIntGetZExtValue(condition.handle) != 0) body();
    return;
  }
  LLVMBasicBlockRef taken = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(context_, function_, "");
  LLVMBuildCondBr(instructions_, condition.handle, taken, after);
  LLVMPositionBuilderAtEnd(instructions_, taken);
  body();
  LLVMBuildBr(instructions_, after);
  LLVMPositionBuilderAtEnd(instructions_, after);
}

Variable::Variable(Value initial) : slot_(initial) {
  slot_.handle = initial.builder->allocate(LLVMTypeOf(initial.handle));
  set(initial);
}

Value Variable::get() const {
  Value value = slot_;
  value.handle =
      LLVMBuildLoad2(value.builder->instructions(), LLVMGetAllocatedType(slot_.handle), slot_.handle, "");
  return value;
}

void Variable::set(Value value) const {
  LLVMBuildStore(slot_.builder->instructions(), splat(value, slot_.lanes).handle, slot_.handle);
}

Cursor::Cursor(Pointer start) : slot_(start) {
  slot_.handle = start.builder->allocate(start.builder->pointer_type());
  LLVMBuildStore(start.builder->instructions(), start.handle, slot_.handle);
}

Pointer Cursor::get() const { return load_pointer(slot_, 0, slot_.dtype); }

void Cursor::advance(Operand elements) const {
  LLVMBuildStore(slot_.builder->instructions(), hidden(*slot_.builder, (get() + elements).handle),
                 slot_.handle);
}

Value pinned(Value x) {
  x.handle = hidden(*x.builder, x.handle, "=v,0");
  return x;
}

Value opaque(Value x) {
  x.handle = hidden(*x.builder, x.handle);
  return x;
}

}  // namespace graphrun::codegen::cpu
