# Generated from manifests/chart by `make generate`. Do not edit.
# Apply it after install.yaml, on Kubernetes 1.36 and later.
---
# Source: addon-scheduler/templates/routing.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: addon-scheduler
  labels:
    app.kubernetes.io/name: addon-scheduler
    app.kubernetes.io/version: "0.2.0"
  annotations:
    addon-scheduler.io/routing: Gate
spec:
  # Routing must never block the creation of a pod.
  failurePolicy: Ignore
  # Webhooks run after policies, and may add a mark or a nodeName. Only a policy that matched the first
  # time runs again, so what they can change is tested in variables, and not in selectors or conditions.
  reinvocationPolicy: IfNeeded
  # The policy runs once for each replica. The API server's view of any other kind freezes for good once no
  # policy uses it, as when routing is switched off and on.
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
  matchConditions:
    - name: a-replica-is-ready
      expression: >-
        !has(params.metadata.deletionTimestamp) &&
        params.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
    - name: not-a-mirror-pod
      expression: "!object.metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue()"
    - name: not-of-a-daemonset
      expression: "!object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet' && o.?controller.orValue(false))"
  variables:
    - {name: podLabels, expression: "object.metadata.?labels.orValue({})"}
    - {name: namespaceLabels, expression: "namespaceObject.metadata.?labels.orValue({})"}
    - {name: mark, expression: "variables.podLabels[?'addon-scheduler.io/addon'].orValue('')"}
    - name: isAddon
      expression: "variables.mark != 'false' \u0026\u0026 (variables.namespaceLabels[?'addon-scheduler.io/addon'].orValue('') == 'true' || variables.mark == 'true')"
    - {name: bound, expression: "object.spec.?nodeName.orValue('') != ''"}
    - name: eligible
      expression: >-
        !variables.bound && object.spec.?schedulerName.orValue('default-scheduler') == 'default-scheduler' &&
        !has(dyn(object.spec).schedulingGroup)
    # Such a pod may be what our own pods wait for.
    - name: toleratesABootTaint
      expression: >-
        object.spec.?tolerations.orValue([]).exists(t, t.?effect.orValue('') in ['', 'NoSchedule'] &&
          [['node.kubernetes.io/not-ready', ''], ['node.cloudprovider.kubernetes.io/uninitialized', 'true']].exists(taint,
            t.?key.orValue('') in ['', taint[0]] &&
            (t.?operator.orValue('') == 'Exists' || t.?operator.orValue('') in ['', 'Equal'] && t.?value.orValue('') == taint[1])))
    - {name: gateIndex, expression: "object.spec.?schedulingGates.orValue([]).map(g, g.name).indexOf('addon-scheduler.io/placement')"}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        # A pod may not have both a gate and a nodeName.
        expression: >-
          variables.gateIndex >= 0 ?
            (variables.bound ? [JSONPatch{op: 'remove', path: '/spec/schedulingGates/' + string(variables.gateIndex)}] : []) :
          !variables.isAddon || !variables.eligible || variables.toleratesABootTaint ? [] :
          has(object.spec.schedulingGates) ?
            [JSONPatch{op: 'add', path: '/spec/schedulingGates/-', value: {'name': 'addon-scheduler.io/placement'}}] :
            [JSONPatch{op: 'add', path: '/spec/schedulingGates', value: [{'name': 'addon-scheduler.io/placement'}]}]


---
# Source: addon-scheduler/templates/routing.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: addon-scheduler
  labels:
    app.kubernetes.io/name: addon-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: addon-scheduler
  paramRef:
    namespace: "addon-scheduler"
    selector:
      matchLabels:
        app.kubernetes.io/name: addon-scheduler
        addon-scheduler.io/releases-gates: "true"
    parameterNotFoundAction: Allow


