{{- /* `helm upgrade --reuse-values` from an older release leaves the value out, or has only the keys that were set. */}}
{{- $dashboard := .Values.grafanaDashboard | default dict }}
{{- if $dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: {{ $dashboard.namespace | default .Release.Namespace | quote }}
  name: addon-scheduler-dashboard
  labels:
    {{- merge (include "addon-scheduler.labels" . | fromYaml) ($dashboard.labels | default dict) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
  {{- with $dashboard.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  addon-scheduler.json: |
    {{- .Files.Get "dashboards/addon-scheduler.json" | trim | nindent 4 }}
{{- end }}
