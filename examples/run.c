// Runs a model with one f32 input on a batch of one, filled with 0.5, and prints its first output.
#include <graphrun/graphrun.h>
#include <stdio.h>
#include <stdlib.h>

static void check(graphrun_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", graphrun_status_message(status));
  graphrun_status_release(status);
  exit(1);
}

static size_t count_elements(const graphrun_tensor* tensor) {
  size_t count = 1;
  for (size_t axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->shape[axis];
  return count;
}

int main(int argc, char** argv) {
  if (argc != 2) return fputs("usage: run_from_c MODEL\n", stderr), 2;
  graphrun_model* model;
  graphrun_context* context;
  check(graphrun_load(argv[1], NULL, &model));
  check(graphrun_context_create(model, &context));

  const graphrun_input_info* input = graphrun_model_input(model, 0);
  if (input == NULL || input->rank < 0) return fputs("the model needs an input with a shape\n", stderr), 1;
  int64_t shape[32];  // the highest rank
  for (int axis = 0; axis < input->rank; ++axis)
    shape[axis] = input->shape[axis] < 0 ? 1 : input->shape[axis];
  graphrun_tensor x = {input->name, GRAPHRUN_F32, GRAPHRUN_HOST, (size_t)input->rank, shape, NULL};
  float* values = malloc(count_elements(&x) * sizeof(float));
  for (size_t i = 0; values != NULL && i < count_elements(&x); ++i) values[i] = 0.5f;
  x.data = values;

  graphrun_output y = {0};
  check(graphrun_run(context, &x, 1, &y, 1));
  for (size_t i = 0; y.result.dtype == GRAPHRUN_F32 && i < count_elements(&y.result); ++i) {
    printf("%.4f\n", ((const float*)y.result.data)[i]);
  }

  free(values);
  graphrun_context_release(context);
  graphrun_model_release(model);
}
