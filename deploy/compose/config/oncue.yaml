tools:
  - file: tools.json  # put your catalog beside this file
state: /data/state
database: ${DATABASE_URL}
model: {name: HuggingFaceTB/SmolLM2-135M-Instruct}  # the same as MODEL in .env
vllm: {urls: ["http://vllm:8000"]}
serve: {log_format: json}
