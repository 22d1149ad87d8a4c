{{- $urls := list }}
{{- range until (int .Values.vllm.replicas) }}
{{- $urls = append $urls (printf "http://%s-vllm-%d.%s-vllm:8000" $.Release.Name . $.Release.Name) }}
{{- end }}
{{- $ours := dict "state" "/data/state" "database" "${DATABASE_URL}" }}
{{- if $urls }}{{ $_ := set $ours "vllm" (dict "urls" $urls) }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
data:
  oncue.yaml: |
    {{- toYaml (mergeOverwrite (deepCopy .Values.settings) $ours) | nindent 4 }}
  {{- range $name, $text := .Values.files }}
  {{ $name | quote }}: {{ $text | quote }}
  {{- end }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ .Release.Name }}-data
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteMany]
  {{- with .Values.storage.className }}
  storageClassName: {{ . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.storage.size }}}
