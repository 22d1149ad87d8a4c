# An 8B model on one GPU of 80 GB, which vLLM shares with --gpu-memory-utilization 0.5. Run `oncue learn`.
tools:
  - file: tools.json
database: ${DATABASE_URL}
model: {name: Qwen/Qwen3-8B, device: cuda, dtype: bfloat16}
vllm: {urls: ["http://127.0.0.1:8901"]}
learn:
  rank: 8
  epochs: 3
  learning_rate: 0.0002
  batch_tokens: 4096
  max_minutes: 240
  grpo: {learning_rate: 0.00003, max_minutes: 60}
  live: {learning_rate: 0.0001}
