package inventory

import (
	"cmp"
	"fmt"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/config"
	"github.com/addon-scheduler/addon-scheduler/internal/objects"
)

// configAnnotation holds the whole configuration, on the replicas' template and on the ConfigMap. The
// ConfigMap's data has only the fields that the first release can read.
const configAnnotation = "addon-scheduler.io/config"

func (s *Inventory) loadConfig() (err error) {
	if s.request.ConfigFile == "" {
		s.Config, err = config.ChartDefaults()
	} else {
		s.Config, err = config.Load(s.request.ConfigFile)
	}
	if err != nil {
		return err
	}
	s.ConfigOrigin = cmp.Or(s.request.ConfigFile, "the defaults")
	text, origin := s.findInstalledConfig()
	if origin == "" && s.request.ConfigFile == "" && !s.request.IgnoreInstalled && s.ShowsDeployment() {
		s.Notes = append(s.Notes, "addon-scheduler is installed, but its ConfigMap was not read, so its rules may differ from the defaults.")
	}
	if origin == "" || s.request.IgnoreInstalled {
		return nil
	}
	if s.request.ConfigFile != "" {
		s.Notes = append(s.Notes, "--config was not used, because a configuration is installed. Add --ignore-installed to use it.")
	}
	s.ConfigOrigin = origin
	if s.Config, err = config.Parse([]byte(text)); err != nil {
		return fmt.Errorf("%s (--ignore-installed does without it): %w", origin, err)
	}
	return nil
}

func (s *Inventory) findInstalledConfig() (text, origin string) {
	for _, c := range objects.All[*v1.ConfigMap](s.Set) {
		if c.Name != installName || len(c.Data) != 1 || s.deployment != nil && c.Namespace != s.deployment.Namespace {
			continue
		}
		for _, data := range c.Data {
			if strings.Contains(data, "KubeSchedulerConfiguration") { // else it is someone else's
				s.configMap = c
				return cmp.Or(c.Annotations[configAnnotation], data), "ConfigMap " + c.Namespace + "/" + installName
			}
		}
	}
	if s.deployment != nil && s.deployment.Spec.Template.Annotations[configAnnotation] != "" {
		return s.deployment.Spec.Template.Annotations[configAnnotation], "Deployment " + s.deployment.Namespace + "/" + installName
	}
	return "", ""
}
