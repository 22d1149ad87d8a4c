image: oncue:0.1.0  # built from deploy/Dockerfile, and pushed to your registry
# A Secret of yours, with ONCUE_API_KEY, DATABASE_URL and whatever else the settings refer to.
secret: oncue

# oncue.yaml. The chart adds state, database and vllm.urls.
# Helm reads YAML 1.1, so quote values such as "off", "NO" and "0123".
settings:
  tools: [{file: tools.json}]
  model: {name: HuggingFaceTB/SmolLM2-135M-Instruct}
  serve: {log_format: json}
files: {}  # by name, beside oncue.yaml. Give your catalog with --set-file 'files.tools\.json=tools.json'

api:
  replicas: 2
  resources:
    requests: {cpu: "1", memory: 1Gi}
    limits: {memory: 2Gi}
  allowFrom: [{podSelector: {}}]  # NetworkPolicy peers. Add your ingress controller and Prometheus

learner:
  schedule: "0 */6 * * *"
  gpus: 1
  resources:
    requests: {cpu: "4", memory: 16Gi}

vllm:
  image: vllm/vllm-openai:v0.36.0
  replicas: 1
  gpus: 1
  extraArgs: []
  resources:
    requests: {cpu: "4", memory: 24Gi}

# Adapters, checkpoints and models. Every pod mounts it, so its class must offer ReadWriteMany.
storage:
  className: ""
  size: 100Gi
