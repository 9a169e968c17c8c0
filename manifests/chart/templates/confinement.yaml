{{- $user := printf "system:serviceaccount:%s:addon-scheduler" .Release.Namespace }}
{{- $ourAccount := printf "request.userInfo.username in %s" (list $user (print $user "-release") | toJson) }}
{{- /* PodTolerationRestriction appends the memory-pressure toleration to any update. */}}
{{- $keys := list "node.kubernetes.io/memory-pressure" }}
{{- range include "addon-scheduler.poolTaints" . | fromJsonArray }}{{ $keys = append $keys .key }}{{ end }}
{{- $policies := list }}
{{- if .Values.confinement.updates }}
{{- $policies = append $policies "addon-scheduler" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "addon-scheduler.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status], scope: "*"}
  matchConditions:
    - {name: our-account, expression: {{ quote $ourAccount }}}
  variables:
    - {name: before, expression: "dyn(oldObject)"}
    - {name: after, expression: "dyn(object)"}
    - {name: poolKeys, expression: {{ uniq $keys | toJson | quote }}}
    - {name: hadTolerations, expression: "variables.before.spec.?tolerations.orValue([])"}
    - {name: hasTolerations, expression: "variables.after.spec.?tolerations.orValue([])"}
    - {name: hadGates, expression: "variables.before.spec.?schedulingGates.orValue([]).map(g, g.name)"}
    - {name: hasGates, expression: "variables.after.spec.?schedulingGates.orValue([]).map(g, g.name)"}
    - {name: releasing, expression: "'addon-scheduler.io/placement' in variables.hadGates && !('addon-scheduler.io/placement' in variables.hasGates)"}
    {{- range $name, $pod := dict "hadConditions" "before" "hasConditions" "after" }}
    - name: {{ $name }}
      expression: variables.{{ $pod }}.status.?conditions.orValue([]).filter(c, !(c.type in ['PodScheduled', 'DisruptionTarget']))
    {{- end }}
  validations:
    {{- $mayChange := dict
      "metadata" (list "generation" "managedFields" "resourceVersion")
      "spec" (list "tolerations")
      "status" (list "conditions" "nominatedNodeName" "extendedResourceClaimStatus" "nodeAllocatableResourceClaimStatuses") }}
    {{- /* Another mutator may stamp the update that removes our gate, and the pod must not stay gated for that. */}}
    {{- $inARelease := dict "metadata" (list "labels" "annotations" "finalizers" "ownerReferences") "spec" (list "schedulingGates" "affinity") }}
    {{- range $part, $fields := $mayChange }}
    - message: addon-scheduler may change nothing in a pod's {{ $part }} but {{ join ", " $fields }}{{ with get $inARelease $part }}, and as it removes its gate {{ join ", " . }}{{ end }}
      expression: >-
        {{- include "addon-scheduler.sameBut" (dict "before" (print "variables.before." $part) "after" (print "variables.after." $part)
          "fields" (ternary (printf "(variables.releasing ? %s : %s)" (concat $fields (get $inARelease $part | default list) | toJson) (toJson $fields)) (toJson $fields) (hasKey $inARelease $part))) | nindent 8 }}
    {{- end }}
    - message: addon-scheduler may remove no gate but its own
      expression: "!variables.releasing || size(variables.hasGates) == size(variables.hadGates) - 1"
    - message: addon-scheduler may remove nothing from a pod's metadata
      expression: >-
        !variables.releasing || {{ toJson $inARelease.metadata }}.all(field, !(field in variables.before.metadata) ||
          field in variables.after.metadata && variables.before.metadata[field].all(item, item in variables.after.metadata[field]))
    # The API server itself lets only node affinity change, and its required terms only narrow.
    - message: addon-scheduler may only add to a pod's node affinity
      expression: >-
        !variables.releasing ||
        variables.before.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([]).all(term,
          term in variables.after.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([]))
    - message: addon-scheduler may not change a toleration that a pod has
      expression: variables.hadTolerations.all(t, t in variables.hasTolerations)
    - message: addon-scheduler may add only the tolerations of its configured pools
      expression: >-
        variables.hasTolerations.all(t, t in variables.hadTolerations ||
          t.?key.orValue('') in variables.poolKeys && !has(t.tolerationSeconds))
    - message: addon-scheduler may set only the PodScheduled and DisruptionTarget conditions
      expression: >-
        variables.hadConditions.all(c, c in variables.hasConditions) &&
        variables.hasConditions.all(c, c in variables.hadConditions)
{{- end }}
{{- if and .Values.confinement.updates (eq (include "addon-scheduler.via" .) "Webhook") }}
{{- $policies = append $policies "addon-scheduler-webhook" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: addon-scheduler-webhook
  labels:
    {{- include "addon-scheduler.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [mutatingwebhookconfigurations], scope: "*"}
  matchConditions:
    - {name: our-account, expression: {{ quote $ourAccount }}}
  variables:
    - {name: before, expression: "dyn(oldObject)"}
    - {name: after, expression: "dyn(object)"}
  validations:
    - message: addon-scheduler may not add or remove a webhook
      expression: size(variables.before.webhooks) == 1 && size(variables.after.?webhooks.orValue([])) == 1
    {{- range $part, $fields := dict "metadata" (list "generation" "managedFields" "resourceVersion") "webhooks[0]" (list "clientConfig") "webhooks[0].clientConfig" (list "caBundle") }}
    - message: addon-scheduler may change nothing in its webhook but caBundle
      expression: >-
        {{- include "addon-scheduler.sameBut" (dict "before" (print "variables.before." $part) "after" (print "variables.after." $part) "fields" (toJson $fields)) | nindent 8 }}
    {{- end }}
{{- end }}
{{- if .Values.confinement.bindings }}
{{- $policies = append $policies "addon-scheduler-bindings" }}
---
# The API server copies a Binding's labels and annotations to the pod, and adds the topology labels itself.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: addon-scheduler-bindings
  labels:
    {{- include "addon-scheduler.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding], scope: "*"}
  matchConditions:
    - {name: our-account, expression: {{ quote $ourAccount }}}
  validations:
    - message: addon-scheduler may not label or annotate a pod as it binds it
      expression: >-
        size(object.metadata.?annotations.orValue({})) == 0 &&
        object.metadata.?labels.orValue({}).all(key, key in ['topology.kubernetes.io/zone', 'topology.kubernetes.io/region'])
{{- end }}
{{- range $policies }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
  labels:
    {{- include "addon-scheduler.labels" $ | nindent 4 }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
