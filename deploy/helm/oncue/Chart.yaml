apiVersion: v2
name: oncue
description: Oncue's API, its learner and vLLM, on a PostgreSQL database of yours
version: 0.1.0
appVersion: 0.1.0
