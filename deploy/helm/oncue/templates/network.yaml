{{- /* vLLM's key would not guard all of its paths, so nothing but Oncue may reach it. */}}
{{- $oncue := list }}
{{- range list "api" "learner" }}
{{- $oncue = append $oncue (dict "podSelector" (dict "matchLabels" (include "oncue.labels" (dict "root" $ "component" .) | fromYaml))) }}
{{- end }}
{{- range $component, $peers := dict "api" .Values.api.allowFrom "vllm" $oncue "learner" list }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $.Release.Name }}-{{ $component }}
spec:
  podSelector:
    matchLabels: {{- include "oncue.labels" (dict "root" $ "component" $component) | nindent 6 }}
  policyTypes: [Ingress]
  {{- if $peers }}
  ingress:
    - ports: [{port: 8000}]
      from: {{- toYaml $peers | nindent 8 }}
  {{- end }}
{{- end }}
