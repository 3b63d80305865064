"""The Ray Serve example on a local cluster: two replicas answer, and answers go on after one is killed.

Needs the Python package and 'ray[serve]'.
"""

import json
import os
import runpy
import socket
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import graphrun
import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/serving"
WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)
ROUND = 200


def keep_ray_local(home: Path) -> None:
    """Left alone, Ray listens on every interface, reports its use, and asks which cloud it is in."""
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    os.environ.update(HOME=str(home), RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def ask(port: int, number: int) -> str:
    """Who answered rightly, or what happened instead. Every tenth request is bad."""
    x = [number, 1] if number % 10 else [number]
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}", json.dumps({"x": x}).encode(), 60) as answer:
            is_right = len(x) == 2 and json.load(answer) == {"y": (x @ WEIGHTS).tolist()}
            return str(answer.headers["Replica"]) if is_right else "WRONG"
    except urllib.error.HTTPError as error:
        return "refused" if len(x) == 1 and error.code == 400 else f"status {error.code}"


def ask_many(title: str, port: int) -> Counter[str]:
    with ThreadPoolExecutor(16) as pool:
        outcomes = Counter(pool.map(lambda number: ask(port, number), range(ROUND)))
    print(f"{title}: {dict(outcomes)}", flush=True)
    if outcomes.pop("refused", 0) != ROUND // 10 or any(" " in key or key == "WRONG" for key in outcomes):
        sys.exit("not every request got its answer")
    return outcomes


def check(model: Path) -> None:
    import ray
    from ray import serve

    port = free_port()
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
    serve.start(http_options={"host": "127.0.0.1", "port": port})
    serve.run(runpy.run_path(str(EXAMPLES / "ray_serve.py"))["build"]({"model": str(model), "replicas": "2"}))
    replicas = ask_many("two replicas", port)
    if len(replicas) != 2:
        sys.exit("not both replicas answered")

    victim = next(iter(replicas))
    (actor,) = (named for named in ray.util.list_named_actors(all_namespaces=True) if victim in named["name"])
    ray.kill(ray.get_actor(**actor))
    time.sleep(1)  # killing is asynchronous, and a request that is inside the replica dies with it
    if victim in ask_many(f"after killing {victim}", port):
        sys.exit("the replica was not killed")
    serve.shutdown()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        keep_ray_local(Path(folder))
        graph = graphrun.Graph()
        graph.output("y", graph.placeholder("x", "f32", [None, 2]) @ WEIGHTS)
        graph.save(Path(folder, "model.fb"))
        check(Path(folder, "model.fb"))
    print("passed")


if __name__ == "__main__":
    main()
