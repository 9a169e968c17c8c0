---
# Source: addon-scheduler/templates/configmap.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  namespace: "addon-scheduler"
  name: addon-scheduler
  labels:
    app.kubernetes.io/name: addon-scheduler
    app.kubernetes.io/version: "0.1.0"
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceNamespace: "addon-scheduler"
      resourceName: addon-scheduler
    clientConnection:
      burst: 400
      qps: 200
    profiles:
    - schedulerName: addon-scheduler
      plugins:
        multiPoint:
          enabled: [{name: AddonPlacement, weight: 3}]
          disabled: [{name: TaintToleration}]
      pluginConfig:
      - name: AddonPlacement
        args:
          addons:
          - name: cluster-dns
            namespaces:
            - kube-system
            podSelector:
              matchLabels:
                k8s-app: kube-dns
          pools:
          - name: system
            taints:
            - effect: NoSchedule
              key: dedicated
              value: infra
            - key: CriticalAddonsOnly
          trustPodLabel: true
          writeTolerations: true


