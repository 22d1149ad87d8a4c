apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .Release.Name }}-learner
spec:
  schedule: {{ .Values.learner.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2  # a second attempt resumes from the checkpoint
      template:
        metadata:
          labels: {{- include "oncue.labels" (dict "root" . "component" "learner") | nindent 12 }}
        spec:
          {{- include "oncue.pod" . | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: learner
              image: {{ .Values.image }}
              {{- if gt (int .Values.learner.gpus) 1 }}
              command: [torchrun, --standalone, "--nproc-per-node={{ .Values.learner.gpus }}", -m, oncue]
              {{- end }}
              args: [learn]
              envFrom: [{secretRef: {name: {{ .Values.secret }}}}]
              env: [{name: HOME, value: /tmp}]
              resources: {{- include "oncue.resources" .Values.learner | nindent 16 }}
              {{- include "oncue.container" . | nindent 14 }}
