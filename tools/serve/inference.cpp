#include "tools/serve/inference.h"

#include <algorithm>
#include <utility>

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

}  // namespace

void start_inference(ServedModel& model, const HttpRequest& request,
                     const std::shared_ptr<HttpClient>& client, const Settings& settings, Health& health) {
  const auto answer = std::make_shared<PendingAnswer>(model, client, settings.http.max_answer, health);
  const RequestTimes times;
  try {
    if (health.device_is_lost)
      refuse(Status::InternalError, "the GPU has failed, and the server must be restarted");
    Job job{.model = model.ready_model(), .times = times};
    Inference inference =
        is_raw(request) ? decode_raw_inference(request, model.metadata()) : decode_inference(request);
    if (inference.form.outputs.empty()) inference.form.outputs = job.model->outputs();
    job.request = {std::move(inference.inputs), job.model->choose_outputs(inference.form.outputs)};
    job.times.decoding = Clock::now() - times.arrival;
    job.client_has_left = [client] { return client->has_left(); };
    job.finish = std::bind_front(&PendingAnswer::finish, answer);
    answer->form = std::move(inference.form);
    if (settings.queue.max_batch > 1) answer->rows = std::max<int64_t>(rows_of(job.request), 1);
    model.scheduler().submit(std::move(job));
  } catch (...) {
    answer->finish(current_refusal(), times);
  }
}

}  // namespace graphrun::serve
