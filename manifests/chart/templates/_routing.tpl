{{/* Each new value has its default here too, because `helm upgrade --reuse-values` leaves it out. */}}

{{/* Off, Gate, SchedulerName or SchedulerNameEvenPreempting. */}}
{{- define "addon-scheduler.routing" -}}
{{- $mode := .Values.routing.mode | default "auto" }}
{{- if and (eq $mode "Gate") (not .Values.args.writeTolerations) }}
{{- fail "routing.mode: Gate needs args.writeTolerations, because the default scheduler binds a pod only where it has a toleration; use auto or SchedulerName" }}
{{- end }}
{{- if eq (toString .Values.routing.enabled) "false" }}Off
{{- else if and (ne $mode "SchedulerName") .Values.args.writeTolerations }}Gate
{{- else if .Values.routing.preemptingPods }}SchedulerNameEvenPreempting
{{- else }}SchedulerName
{{- end }}
{{- end }}

{{/* Policy or Webhook, or empty with routing off. */}}
{{- define "addon-scheduler.via" -}}
{{- $via := .Values.routing.via | default "auto" }}
{{- $served := .Capabilities.APIVersions }}
{{- /* A cluster may emulate an older version, so its number counts only where `helm template` has nothing else. */}}
{{- $offline := not ($served.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") }}
{{- if eq (include "addon-scheduler.routing" .) "Off" }}
{{- else if ne $via "auto" }}{{ $via }}
{{- else if or ($served.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy") (and $offline (semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version)) }}Policy
{{- else }}Webhook
{{- end }}
{{- end }}

{{- define "addon-scheduler.webhookPort" -}}
{{ .Values.routing.webhookPort | default 10250 | int }}
{{- end }}

{{/* The labels of the replicas that can serve a routed pod. Those of an older release may be Ready too. */}}
{{- define "addon-scheduler.servingLabels" -}}
{{ include "addon-scheduler.selectorLabels" . }}
{{- if eq (include "addon-scheduler.routing" .) "Gate" }}
addon-scheduler.io/releases-gates: "true"
{{- end }}
{{- end }}

{{/* CEL for a label selector. It takes the selector and the labels' variable, and writes users' text only as string literals. */}}
{{- define "addon-scheduler.selects" -}}
{{- $tests := list }}
{{- range include "addon-scheduler.requirements" (.selector | default dict) | fromJsonArray }}
{{- $test := printf "%s in %s" (toJson .key) $.labels }}
{{- if has .operator (list "In" "NotIn") }}{{ $test = printf "%s && %s[%s] in %s" $test $.labels (toJson .key) (toJson (.values | default list)) }}{{ end }}
{{- $tests = append $tests (printf "%s(%s)" (ternary "!" "" (has .operator (list "NotIn" "DoesNotExist"))) $test) }}
{{- end }}
{{- join " && " $tests | default "true" }}
{{- end }}
