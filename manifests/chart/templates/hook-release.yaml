{{- /*
Releases the pods that are still gated when no replica is left that could: after an uninstall, or after an
upgrade that takes the account's right to patch pods away. Its account lasts only as long as it runs.
*/}}
{{- $hook := "" }}
{{- if eq (include "addon-scheduler.routing" .) "Gate" }}
{{- $hook = "post-delete" }}
{{- else if and .Release.IsUpgrade (not .Values.args.writeTolerations) }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace "addon-scheduler" }}
{{- if eq (dig "spec" "template" "metadata" "labels" "addon-scheduler.io/releases-gates" "" $running) "true" }}{{ $hook = "post-upgrade" }}{{ end }}
{{- end }}
{{- if $hook }}
{{- $metadata := dict "name" "addon-scheduler-release" "annotations" (dict
  "helm.sh/hook" $hook "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed") }}
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- toYaml $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: addon-scheduler-release}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: addon-scheduler-release}
---
apiVersion: batch/v1
kind: Job
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- merge (dict "annotations" (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-failed")) $metadata | toYaml | nindent 2 }}
spec:
  backoffLimit: 2
  template:
    metadata:
      labels:
        {{- include "addon-scheduler.jobPodLabels" (dict "name" "addon-scheduler-release" "root" .) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: addon-scheduler-release
      {{- include "addon-scheduler.podSpec" . | nindent 6 }}
      containers:
        - name: release
          {{- include "addon-scheduler.container" . | nindent 10 }}
          args: [addons, release, --until-quiet=3s]
          resources:
            {{- include "addon-scheduler.jobResources" . | nindent 12 }}
{{- end }}
