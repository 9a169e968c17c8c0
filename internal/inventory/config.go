package inventory

import (
	"cmp"
	"fmt"
	"slices"

	v1 "k8s.io/api/core/v1"

	"github.com/addon-scheduler/addon-scheduler/internal/config"
	"github.com/addon-scheduler/addon-scheduler/internal/objects"
)

func (s *Inventory) loadConfig() (err error) {
	if s.Config, err = config.Load(s.request.ConfigFile); err != nil {
		return err
	}
	s.ConfigOrigin = cmp.Or(s.request.ConfigFile, "the defaults")
	configMaps := objects.All[*v1.ConfigMap](s.Set)
	i := slices.IndexFunc(configMaps, func(c *v1.ConfigMap) bool {
		return c.Name == installName && len(c.Data) == 1 && (s.deployment == nil || c.Namespace == s.deployment.Namespace)
	})
	if i < 0 && s.request.ConfigFile == "" && !s.request.IgnoreInstalled && s.ShowsDeployment() {
		s.Notes = append(s.Notes, "addon-scheduler is installed, but its ConfigMap was not read, so its rules may differ from the defaults.")
	}
	if i < 0 || s.request.IgnoreInstalled {
		return nil
	}
	s.ConfigOrigin = fmt.Sprintf("ConfigMap %s/%s", configMaps[i].Namespace, installName)
	if s.request.ConfigFile != "" {
		s.Notes = append(s.Notes, "--config was not used, because a configuration is installed. Add --ignore-installed to use it.")
	}
	for _, text := range configMaps[i].Data {
		if s.Config, err = config.Parse([]byte(text)); err != nil {
			return fmt.Errorf("%s (--ignore-installed does without it): %w", s.ConfigOrigin, err)
		}
	}
	return nil
}
