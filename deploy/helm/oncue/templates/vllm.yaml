{{- /* A StatefulSet, since Oncue addresses each replica itself: to load adapters, and for the prefix cache. */}}
{{- $labels := include "oncue.labels" (dict "root" . "component" "vllm") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-vllm
spec:
  serviceName: {{ .Release.Name }}-vllm
  replicas: {{ .Values.vllm.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "oncue.pod" . | nindent 6 }}
      containers:
        - name: vllm
          image: {{ .Values.vllm.image }}
          args:
            - {{ .Values.settings.model.name | quote }}
            - --enable-lora
            - --max-loras=3
            - --max-lora-rank={{ dig "learn" "rank" 16 .Values.settings }}
            - --max-model-len={{ add (dig "learn" "context_tokens" 2048 .Values.settings) 512 }}
            - --structured-outputs-config.backend=guidance
            - --generation-config=vllm
            - --enable-prompt-tokens-details
            - --tensor-parallel-size={{ .Values.vllm.gpus }}
            {{- range .Values.vllm.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            - {name: VLLM_ALLOW_RUNTIME_LORA_UPDATING, value: "1"}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
            - {name: HF_HOME, value: /data/models}
            - {name: HOME, value: /tmp}
            - {name: USER, value: oncue}
            - name: HF_TOKEN
              valueFrom: {secretKeyRef: {name: {{ .Values.secret }}, key: HF_TOKEN, optional: true}}
          ports: [{name: http, containerPort: 8000}]
          startupProbe: {httpGet: {path: /health, port: http}, periodSeconds: 10, failureThreshold: 180}
          livenessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /health, port: http}, timeoutSeconds: 10}
          resources: {{- include "oncue.resources" .Values.vllm | nindent 12 }}
          {{- include "oncue.container" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-vllm
spec:
  clusterIP: None
  selector: {{- $labels | nindent 4 }}
  ports: [{name: http, port: 8000}]
