// Package manifests lets kubectl addons read values files as the chart would. It is no public API.
package manifests

import _ "embed" // for the files below

// Values is the chart's default values.
//
//go:embed chart/values.yaml
var Values []byte

// Schema is the JSON Schema of the chart's values.
//
//go:embed chart/values.schema.json
var Schema []byte
