apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: system-0
    labels: {agentpool: system, kubernetes.azure.com/mode: system, kubernetes.io/hostname: system-0, kubernetes.io/os: linux, topology.kubernetes.io/zone: a}
  spec:
    taints:
    - {key: CriticalAddonsOnly, value: "true", effect: NoSchedule}
  status:
    allocatable: {cpu: "2", memory: 8Gi, pods: "30"}
- apiVersion: v1
  kind: Node
  metadata:
    name: system-1
    labels: {agentpool: system, kubernetes.azure.com/mode: system, kubernetes.io/hostname: system-1, kubernetes.io/os: linux, topology.kubernetes.io/zone: b}
  spec:
    taints:
    - {key: CriticalAddonsOnly, value: "true", effect: NoSchedule}
  status:
    allocatable: {cpu: "2", memory: 8Gi, pods: "30"}
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-0
    labels: {agentpool: spot, kubernetes.azure.com/scalesetpriority: spot, kubernetes.io/hostname: spot-0, kubernetes.io/os: linux, topology.kubernetes.io/zone: a}
  spec:
    taints:
    - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
  status:
    allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
- apiVersion: v1
  kind: Node
  metadata:
    name: spot-1
    labels: {agentpool: spot, kubernetes.azure.com/scalesetpriority: spot, kubernetes.io/hostname: spot-1, kubernetes.io/os: linux, topology.kubernetes.io/zone: b}
  spec:
    taints:
    - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
    - {key: ToBeDeletedByClusterAutoscaler, value: "1767261600", effect: NoSchedule}
  status:
    allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
- apiVersion: v1
  kind: Namespace
  metadata:
    name: istio-system
    labels: {addon-scheduler.io/addon: "True", kubernetes.io/metadata.name: istio-system}
- apiVersion: v1
  kind: Pod
  metadata:
    name: istiod-6b7c9d5f8-x2x4k
    namespace: istio-system
    labels: {app: istiod, pod-template-hash: 6b7c9d5f8}
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: istiod-6b7c9d5f8, uid: istiod, controller: true}
  spec:
    containers:
    - name: discovery
      resources:
        requests: {cpu: 500m, memory: 2Gi}
  status:
    phase: Pending
    conditions:
    - {type: PodScheduled, status: "False", reason: Unschedulable}
- apiVersion: v1
  kind: Pod
  metadata:
    name: metrics-server-5d8f7c6b4-q7n2p
    namespace: monitoring
    labels: {app: metrics-server, pod-template-hash: 5d8f7c6b4}
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: metrics-server-5d8f7c6b4, uid: metrics-server, controller: true}
  spec:
    nodeName: system-0
    tolerations:
    - {key: CriticalAddonsOnly, operator: Exists, effect: NoSchedule}
    containers:
    - name: metrics-server
      resources:
        requests: {cpu: 100m, memory: 200Mi}
  status:
    phase: Running
- apiVersion: v1
  kind: Pod
  metadata:
    name: report
    namespace: batch
    deletionTimestamp: "2026-01-01T16:00:00Z"
    deletionGracePeriodSeconds: 21600
  spec:
    nodeName: spot-1
    containers:
    - name: report
  status:
    phase: Running
- apiVersion: apps/v1
  kind: DaemonSet
  metadata:
    name: node-exporter
    namespace: monitoring
  spec:
    template:
      spec:
        tolerations:
        - {key: CriticalAddonsOnly, operator: Exists}
        containers:
        - name: node-exporter
kind: List
metadata:
  resourceVersion: ""
