{{- define "oncue.labels" -}}
app.kubernetes.io/name: oncue
app.kubernetes.io/instance: {{ .root.Release.Name }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- /* One user throughout, since adapters are private to their owner. */}}
{{- define "oncue.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
volumes:
  - {name: config, configMap: {name: {{ .Release.Name }}-config}}
  - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}-data}}
  - {name: tmp, emptyDir: {}}
  - {name: shm, emptyDir: {medium: Memory}}
{{- end }}

{{- define "oncue.container" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: config, mountPath: /config}
  - {name: data, mountPath: /data}
  - {name: tmp, mountPath: /tmp}
  - {name: shm, mountPath: /dev/shm}
{{- end }}

{{- define "oncue.resources" -}}
{{- $gpus := ternary (dict "limits" (dict "nvidia.com/gpu" .gpus)) dict (gt (int .gpus) 0) -}}
{{ toYaml (mergeOverwrite (deepCopy .resources) $gpus) }}
{{- end }}
