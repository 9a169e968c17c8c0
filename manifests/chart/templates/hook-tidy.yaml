{{- /*
Removes what the programs create for themselves. These cannot be ordinary objects of the chart, because Helm refuses to
take over one that exists. As hooks they need no Job: Helm deletes the old object, creates this one, and deletes it again.
*/}}
{{- range list (list "coordination.k8s.io/v1" "Lease" "addon-scheduler") (list "coordination.k8s.io/v1" "Lease" "addon-scheduler-rehome") (list "v1" "ConfigMap" "addon-scheduler-rehome") }}
---
apiVersion: {{ index . 0 }}
kind: {{ index . 1 }}
metadata:
  namespace: {{ $.Release.Namespace | quote }}
  name: {{ index . 2 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-weight: "2"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
