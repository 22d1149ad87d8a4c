# A 14B model in 4 bits, trained on eight GPUs and served elsewhere. Run `torchrun --nproc-per-node 8 -m oncue learn`.
tools:
  - file: tools.json
database: ${DATABASE_URL}
state: /shared/oncue
model: {name: Qwen/Qwen3-14B, device: cuda, dtype: bfloat16}
vllm: {urls: ["http://vllm-0:8000", "http://vllm-1:8000"]}
learn:
  four_bit: true
  rank: 8
  epochs: 3
  learning_rate: 0.0002
  batch_tokens: 16384  # of all eight together
  max_minutes: 240
  grpo: {learning_rate: 0.00003, max_minutes: 60}
  live: {learning_rate: 0.0001}
