package recognise

import (
	"slices"
	"strings"
)

// addonNamespaces are those that the charts of common add-ons suggest.
var addonNamespaces = []string{
	"aks-istio-ingress", "argo-rollouts", "argocd", "cert-manager", "datadog", "external-dns", "external-secrets", "gatekeeper", "grafana",
	"ingress", "ingress-nginx", "istio-ingress", "karpenter", "keda", "kong", "kubecost", "kyverno", "linkerd", "logging", "metrics-server",
	"monitoring", "observability", "prometheus", "reloader", "sealed-secrets", "tigera-operator", "traefik", "velero",
}

// AddonNamespace reports whether a namespace's name is one that add-ons are usually installed under.
func AddonNamespace(name string) bool {
	return slices.Contains(addonNamespaces, name) || strings.HasSuffix(name, "-system")
}
