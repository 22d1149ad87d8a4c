# One image for the API and the learner. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t oncue:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/oncue \
 && /opt/oncue/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres,gpu,tracing]'

FROM python:3.11-slim
# On a GPU, PyTorch and bitsandbytes compile some kernels as they run.
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home oncue \
 && install -d -o oncue -g oncue -m 700 /data /data/state /data/state/adapters /data/models
COPY --from=build /opt/oncue /opt/oncue
ENV PATH=/opt/oncue/bin:$PATH ONCUE_CONFIG=/config/oncue.yaml HF_HOME=/data/models PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["oncue"]
CMD ["serve", "--host", "0.0.0.0"]
