# graphrun as a KServe runtime. This has not been tried on a cluster.
#
# The image is yours to build: any Linux with the unpacked tarball's bin/ on its PATH, and for a GPU, NVIDIA's
# libraries (docs/cuda.md). A model is named by its file's stem, so the file is named after the InferenceService.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: graphrun
spec:
  annotations:
    prometheus.kserve.io/path: /metrics
    prometheus.kserve.io/port: "8080"
  protocolVersions: [v2]
  supportedModelFormats:
    - name: onnx
      version: "1"
  containers:
    - name: kserve-container
      image: YOUR_IMAGE
      command: [graphrun, serve]
      args: ["/mnt/models/{{.Name}}.onnx", --host=0.0.0.0, --port=8080]
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: encoder
spec:
  predictor:
    model:
      runtime: graphrun
      protocolVersion: v2
      modelFormat: {name: onnx}
      storageUri: pvc://models/encoder  # holds encoder.onnx
      args: [--device=cuda, --max-batch=32]
      resources:
        limits: {nvidia.com/gpu: 1}
