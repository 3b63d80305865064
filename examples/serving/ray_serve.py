"""A model on a Ray cluster, with replicas and batching. Its rows must be independent.

    pip install 'ray[serve]'
    serve run ray_serve:build model=/path/on/every/node/model.onnx replicas=2 gpus=1
    curl localhost:8000 -d '{"x": [0.5, 0.25]}'

A request is one row of each input, and its answer one row of each output.
"""

import asyncio
from typing import Any

import graphrun
from ray import serve
from starlette.requests import Request
from starlette.responses import JSONResponse

Row = dict[str, Any]


class Replica:
    def __init__(self, path: str, device: str) -> None:
        self.model = graphrun.load(path, device)

    async def __call__(self, request: Request) -> JSONResponse:
        try:
            row = dict(await request.json())
        except (TypeError, ValueError):
            return JSONResponse({"error": "expected a JSON object"}, 400)
        answer = await self.infer(row)
        if isinstance(answer, graphrun.Error):
            return JSONResponse({"error": str(answer)}, 400)
        return JSONResponse(answer, headers={"Replica": serve.get_replica_context().replica_id.unique_id})

    @serve.batch(max_batch_size=16, batch_wait_timeout_s=0.002)  # type: ignore[untyped-decorator]
    async def infer(self, rows: list[Row]) -> list[Row | graphrun.Error]:
        return await asyncio.to_thread(
            self.run, rows
        )  # the replica stays responsive, since runs release the GIL

    def run(self, rows: list[Row]) -> list[Row | graphrun.Error]:
        try:
            names = {name for row in rows for name in row}
            outputs = self.model.run({name: [row.get(name) for row in rows] for name in names})
        except graphrun.Error as error:
            # One by one, so that only a bad request fails.
            return [error] if len(rows) == 1 else [self.run([row])[0] for row in rows]
        return [{name: y[i].tolist() for name, y in outputs.items()} for i in range(len(rows))]


def build(arguments: dict[str, str]) -> Any:
    gpus = float(arguments.get("gpus", 0))
    deployment = serve.deployment(
        Replica,
        num_replicas=int(arguments.get("replicas", 2)),
        max_ongoing_requests=32,
        ray_actor_options={"num_gpus": gpus},
    )
    return deployment.bind(arguments["model"], "cuda" if gpus else "cpu")
