# One server with one GPU, which vLLM and the learner share. See docs/deployment.md.
name: oncue

x-gpu: &gpu
  resources:
    reservations:
      devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

x-oncue: &oncue
  image: oncue:0.1.0
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 60s
  env_file: [{path: secrets.env, required: false}]  # what oncue.yaml refers to
  environment:
    ONCUE_API_KEY: ${ONCUE_API_KEY:?set it in .env}
    DATABASE_URL: postgresql://oncue:${POSTGRES_PASSWORD:?set it in .env}@postgres/oncue
    HF_TOKEN: ${HF_TOKEN:-}
  volumes: ["./config:/config:ro", "data:/data"]
  networks: [public, private]
  depends_on:
    postgres: {condition: service_healthy}

services:
  api:
    <<: *oncue
    command: [serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      start_period: 10m

  learner:
    <<: *oncue
    command: [learn, --every, 6h]
    deploy: *gpu

  # vLLM's network has no way out, so its model is fetched first.
  download:
    <<: *oncue
    restart: "no"
    entrypoint: [hf, download, "${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}", --exclude, "onnx/*", --exclude, "*.bin"]
    networks: [public]
    depends_on: {}

  # Its key would not guard all of its paths, so nothing but Oncue can reach it.
  vllm:
    image: vllm/vllm-openai:v0.36.0
    restart: unless-stopped
    user: "10001"  # adapters are private to Oncue's user
    shm_size: 4gb
    command:
      - ${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
      - --enable-lora
      - --max-loras=3
      - --max-lora-rank=16
      - --max-model-len=2560
      - --structured-outputs-config.backend=guidance
      - --generation-config=vllm
      - --enable-prompt-tokens-details
      - --gpu-memory-utilization=${VLLM_GPU_SHARE:-0.5}
    environment:
      VLLM_ALLOW_RUNTIME_LORA_UPDATING: "1"
      VLLM_NO_USAGE_STATS: "1"
      HF_HOME: /data/models
      HF_HUB_OFFLINE: "1"
      HOME: /tmp
      USER: oncue
    volumes: ["data:/data:ro"]
    networks: [private]
    deploy: *gpu
    depends_on:
      download: {condition: service_completed_successfully}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: oncue
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [private]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, oncue]
      interval: 5s

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    secrets: [metrics_key]
    networks: [public]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/oncue.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/oncue.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/oncue.json:ro
    ports: ["127.0.0.1:3000:3000"]
    networks: [public]

networks:
  public: {}
  private: {internal: true}

volumes: {data: {}, postgres: {}, prometheus: {}}

secrets:
  metrics_key: {environment: ONCUE_METRICS_KEY}
