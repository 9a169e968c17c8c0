# kubectl addons reads this, and the replicas have their own copies. Those of release 0.1 do mount it, and
# exit on a field that they do not know, so the data holds only the fields of that release.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "addon-scheduler.metadata" . | nindent 2 }}
  annotations:
    addon-scheduler.io/routing: {{ include "addon-scheduler.routing" . | quote }}
    addon-scheduler.io/config: |
      {{- include "addon-scheduler.config" . | nindent 6 }}
data:
  config.yaml: |
    {{- $firstFields := pick .Values.args "pools" "addons" "trustPodLabel" "writeTolerations" }}
    {{- include "addon-scheduler.config" (dict "Release" .Release "Values" (dict "clientConnection" .Values.clientConnection "args" $firstFields)) | nindent 4 }}
