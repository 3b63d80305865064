// Apart from assert, these are carried out by the host: see runtime/execution/.
#include "ir/ops/op.h"

namespace graphrun::ir {
namespace {

Outputs lower_assert(OpContext& c) {
  check(convert(c.input(0), DType::Bool), escape(c.attributes.text("message", "an assertion failed")));
  return c.has_input(1) ? c.inputs(1) : Values{c.input(0)};
}

constexpr OpDefinition control_op(Control control, std::string_view name, std::string_view inputs,
                                  std::string_view summary) {
  return {.name = name, .inputs = inputs, .summary = summary, .control = control};
}

constexpr OpDefinition kControlOps[] = {
    control_op(Control::If, "if", "condition",
               "The results of its first region if the condition holds, else of its second"),
    control_op(Control::While, "while", "state...",
               "Applies its second region to the state for as long as its first gives true"),
    {.name = "for",
     .inputs = "count? values...",
     .attributes = "breaks=0",
     .summary = "Applies its region `count` times to a row of each series and to the state, and stacks its "
                "further results. With `breaks`, it also ends when the state's first value is false",
     .control = Control::For},
    {"assert", "condition values...", "message",
     "The values (or the condition), unless any element of the condition is false. It runs only if one is "
     "used",
     lower_assert},
    control_op(
        Control::ListCreate, "list_create", "size?",
        "A list of tensors, with this many unwritten slots. Lists may be the state of `if` and `while`"),
    control_op(Control::ListSize, "list_size", "list", "Its length, as i64"),
    control_op(Control::ListRead, "list_read", "list index", "One element"),
    control_op(Control::ListWrite, "list_write", "list index value",
               "A list with that element set, grown if need be"),
    control_op(Control::ListAppend, "list_append", "list value", "A list with one more element"),
    control_op(Control::ListScatter, "list_scatter", "list values indices?",
               "A list with row j of the values at indices[j], or at j"),
    control_op(Control::ListSplit, "list_split", "values sizes", "A list of pieces along axis 0"),
    control_op(Control::ListStack, "list_stack", "list indices? if_empty?",
               "Those elements, or all, joined along a new axis 0"),
    control_op(Control::ListConcat, "list_concat", "list", "All elements joined along axis 0"),
};

}  // namespace

OpFamily control_ops() { return {"Control flow and lists", kControlOps}; }

}  // namespace graphrun::ir
