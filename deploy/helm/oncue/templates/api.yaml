{{- $labels := include "oncue.labels" (dict "root" . "component" "api") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-api
spec:
  replicas: {{ .Values.api.replicas }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/config.yaml") . | sha256sum }}
    spec:
      {{- include "oncue.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: 70
      containers:
        - name: api
          image: {{ .Values.image }}
          args: [serve, --host, 0.0.0.0]
          envFrom: [{secretRef: {name: {{ .Values.secret }}}}]
          env: [{name: HOME, value: /tmp}]
          ports: [{name: http, containerPort: 8000}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, timeoutSeconds: 5}
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          resources: {{- toYaml .Values.api.resources | nindent 12 }}
          {{- include "oncue.container" . | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {{- $labels | nindent 4 }}
  ports: [{name: http, port: 8000, targetPort: http}]
