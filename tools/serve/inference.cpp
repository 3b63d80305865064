#include "tools/serve/inference.h"

#include <algorithm>
#include <utility>

#include "graph/error.h"
#include "tools/serve/batch.h"
#include "tools/serve/protocol.h"

namespace graphrun::serve {
namespace {

/// What is kept of a request until it is answered.
struct PendingAnswer : std::enable_shared_from_this<PendingAnswer> {
  PendingAnswer(ServedModel& model, std::shared_ptr<HttpClient> client, size_t most_bytes, Health& health)
      : model(model), client(std::move(client)), most_bytes(most_bytes), health(health) {}

  void finish(Outcome outcome, const RequestTimes& times) {
    if (const Refusal* refusal = std::get_if<Refusal>(&outcome)) {
      if (refusal->device_is_lost) health.device_is_lost = true;
      model.count_request(refusal->status, rows, times);
      return client->answer(0, [refusal = *refusal] { return encode_refusal(refusal); });
    }
    Tensors results = std::get<Tensors>(std::move(outcome));
    size_t text_bytes = 0;
    for (const auto& [name, result] : results) text_bytes += form.wants_binary(name) ? 0 : result.byte_size();
    client->answer(text_bytes, [self = shared_from_this(), results = std::move(results), times] {
      return self->encode(results, times);
    });
  }

  HttpResponse encode(const Tensors& results, RequestTimes times) const {
    const Clock::time_point start = Clock::now();
    HttpResponse response;
    try {
      response = encode_inference(model.name(), results, form, most_bytes);
    } catch (...) {
      response = encode_refusal(current_refusal());
    }
    times.encoding = Clock::now() - start;
    model.count_request(response.status, rows, times);
    return response;
  }

  ServedModel& model;
  const std::shared_ptr<HttpClient> client;
  const size_t most_bytes;
  Health& health;
  ResponseForm form;
  int64_t rows = 1;  // of a batch, so one unless the model takes batches
};

/// Without --state, a client may also carry a model's state itself.
bool is_in_sequence(const Inference& inference, const LoadedModel& model) {
  if (model.needs_sequences() && !inference.step)
    fail_argument("the model has state, so a request needs a 'sequence_id'");
  const auto is_given = [&](const std::string& name) { return inference.inputs.contains(name); };
  return inference.step && (model.needs_sequences() || std::ranges::none_of(model.state_inputs(), is_given));
}

void submit(Job job, Inference inference, const std::shared_ptr<PendingAnswer>& answer,
            const Settings& settings) {
  Names& outputs = inference.form.outputs;
  if (outputs.empty()) outputs = job.sequence ? job.model->outputs_in_a_sequence() : job.model->outputs();
  job.request = {std::move(inference.inputs), job.model->choose_outputs(outputs)};
  job.times.decoding = Clock::now() - job.times.arrival;
  job.client_has_left = [client = answer->client] { return client->has_left(); };
  job.finish = std::bind_front(&PendingAnswer::finish, answer);
  answer->form = std::move(inference.form);
  if (settings.queue.max_batch > 1) answer->rows = std::max<int64_t>(rows_of(job.request), 1);
  answer->model.scheduler().submit(std::move(job));
}

}  // namespace

void start_inference(ServedModel& model, const HttpRequest& request,
                     const std::shared_ptr<HttpClient>& client, const Settings& settings, Health& health) {
  const auto answer = std::make_shared<PendingAnswer>(model, client, settings.http.max_answer, health);
  const RequestTimes times;
  try {
    if (health.device_is_lost)
      refuse(Status::InternalError, "the GPU has failed, and the server must be restarted");
    const std::shared_ptr<LoadedModel> loaded = model.ready_model();
    Inference inference = is_raw(request) ? decode_raw_inference(request, model.metadata())
                                          : decode_inference(request, !loaded->state_inputs().empty());
    if (!is_in_sequence(inference, *loaded))
      return submit({.model = loaded, .times = times}, std::move(inference), answer, settings);
    const SequenceStep step = *inference.step;
    model.sequences().advance(step, loaded, [&](const std::shared_ptr<Sequence>& sequence) {
      submit({.model = sequence->model(), .sequence = sequence, .times = times}, std::move(inference), answer,
             settings);
    });
  } catch (...) {
    answer->finish(current_refusal(), times);
  }
}

}  // namespace graphrun::serve
