{{/* What all our pods share. They start on an all-tainted cluster, with no help from the scheduler that they are. */}}
{{- define "addon-scheduler.podSpec" -}}
schedulerName: default-scheduler
# Cluster DNS may be an add-on that is waiting for this pod.
dnsPolicy: Default
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
nodeSelector:
  {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 2 }}
tolerations:
  {{- range include "addon-scheduler.ownPoolTaints" . | fromJsonArray }}
  - {{ merge (dict "operator" (ternary "Exists" "Equal" (empty .value))) . | toYaml | nindent 4 | trim }}
  {{- end }}
  {{- with .Values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The taints that our pods tolerate, as a JSON list. A value that --reuse-values leaves out counts as true. */}}
{{- define "addon-scheduler.ownPoolTaints" -}}
{{- $listed := list "system" "spot" }}
{{- range .Values.args.addons }}{{ $listed = concat $listed (.pools | default list) }}{{ end }}
{{- $pools := list }}
{{- range .Values.args.pools }}
{{- if or (has .name $listed) (ne (toString $.Values.runInUnlistedPools) "false") }}{{ $pools = append $pools . }}{{ end }}
{{- end }}
{{- include "addon-scheduler.poolTaints" (dict "Files" .Files "Values" (dict "args" (dict "pools" $pools))) }}
{{- end }}

{{- define "addon-scheduler.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The labels of a Job's pod: not a replica's, and with no sidecar, which would keep it from ending. */}}
{{- define "addon-scheduler.jobPodLabels" -}}
{{- merge (dict "app.kubernetes.io/name" .name "addon-scheduler.io/addon" "false" "sidecar.istio.io/inject" "false") .root.Values.podLabels | toYaml }}
{{- end }}

{{- define "addon-scheduler.jobPodAnnotations" -}}
{{- merge (dict "linkerd.io/inject" "disabled") .Values.podAnnotations | toYaml }}
{{- end }}

{{/* A hook must run where the replicas would. But the quota that GKE asks for is not there before an install, or after an uninstall. */}}
{{- define "addon-scheduler.hookPriority" -}}
priorityClassName: {{ ternary "" .Values.priorityClassName (.Values.criticalPodsQuota | default false) | quote }}
{{- end }}

{{/* Each pod has its own copy of the configuration, so an upgrade cannot change it under a running replica. */}}
{{- define "addon-scheduler.configAnnotation" -}}
{{ merge (dict "addon-scheduler.io/config" (include "addon-scheduler.config" .)) .Values.podAnnotations | toYaml }}
{{- end }}

{{- define "addon-scheduler.configVolume" -}}
- name: config
  downwardAPI:
    items:
      - path: config.yaml
        fieldRef: {apiVersion: v1, fieldPath: "metadata.annotations['addon-scheduler.io/config']"}
{{- end }}

{{- define "addon-scheduler.args" -}}
- --config=/etc/addon-scheduler/config.yaml
{{- if not .Values.rescue.enabled }}
- --rescue=false
{{- end }}
{{- if eq (include "addon-scheduler.via" .) "Webhook" }}
- --webhook-port={{ include "addon-scheduler.webhookPort" . }}
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* Preferred terms against the built-in spot pool, and against one that replaces it. */}}
{{- define "addon-scheduler.avoidSpot" -}}
{{- $opposites := dict "In" "NotIn" "NotIn" "In" "Exists" "DoesNotExist" "DoesNotExist" "Exists" }}
{{- $selectors := concat (.Files.Get "builtin-pools.yaml" | fromYaml).spot.nodeSelectors ((include "addon-scheduler.pools" . | fromJson).spot.nodeSelectors | default list) }}
{{- $together := list }}
{{- $terms := list }}
{{- range uniq $selectors }}
{{- $requirements := include "addon-scheduler.requirements" . | fromJsonArray }}
{{- range $requirements }}
{{- $opposite := merge (dict "operator" (get $opposites .operator)) . }}
{{- /* A node escapes a selector of several requirements by missing any one, so each is a term of its own. */}}
{{- if eq (len $requirements) 1 }}{{ $together = append $together $opposite }}{{ else }}{{ $terms = append $terms (list $opposite) }}{{ end }}
{{- end }}
{{- end }}
{{- range prepend $terms $together }}
- weight: 100
  preference:
    matchExpressions:
      {{- range . }}
      - {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}

{{/* Small, so that a Job finds room on a full cluster. A namespace that needs limits has them in resources. */}}
{{- define "addon-scheduler.jobResources" -}}
{{ merge (dict "requests" (dict "cpu" "10m" "memory" "64Mi")) (pick (.Values.resources | default dict) "limits") | toYaml }}
{{- end }}
