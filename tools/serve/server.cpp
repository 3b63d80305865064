#include "tools/serve/server.h"

#include <exception>
#include <functional>

#include "tools/serve/http_server.h"
#include "tools/serve/repository.h"
#include "tools/serve/routes.h"

namespace graphrun::serve {

void run_server(const Settings& settings) {
  Health health;
  HttpServer server(settings.http, health);
  std::exception_ptr failure;
  {
    Repository repository(settings, health);
    settings.note("listening on " + server.listen());

    // Health checks are answered meanwhile.
    repository.post([&] {
      try {
        for (auto& [name, model] : repository.models()) model.start();
        settings.note("ready");
      } catch (...) {
        if (!health.is_stopping) failure = std::current_exception();
        server.stop();
      }
    });
    const Routes routes(repository, settings, health);
    if (const size_t overdue = server.run(std::bind_front(&Routes::handle, &routes)); overdue > 0)
      settings.note(format("warning: the drain's time is up; connections cut: {}", overdue));
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace graphrun::serve
